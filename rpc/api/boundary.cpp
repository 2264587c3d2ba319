#include "rpc/api/boundary.hpp"

namespace xprtrdma::rpc {

Fault& last_error() noexcept {
    static thread_local Fault fault;
    return fault;
}

int failure() noexcept {
    errno = last_error().code();
    return -errno;
}

}  // namespace xprtrdma::rpc
