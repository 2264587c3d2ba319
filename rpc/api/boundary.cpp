#include "rpc/api/boundary.hpp"

#include <algorithm>

#include "base/bytes.hpp"

namespace xprtrdma::rpc {

Fault& last_error() noexcept {
    static thread_local Fault fault;
    return fault;
}

int failure() noexcept {
    errno = last_error().code();
    return -errno;
}

void check_odd_size(const void* given, std::size_t size, std::size_t ours, const char* what) {
    // Far more than any struct will grow to: a size beyond it was never set.
    constexpr std::size_t largest = 4 * kib;
    if (size < ours || size > largest) {
        throw Error(EINVAL, "%s has size %zu; set that field to the struct's sizeof", what, size);
    }
    const Bytes rest = Bytes(static_cast<const std::byte*>(given), size).subspan(ours);
    if (std::any_of(rest.begin(), rest.end(), [](std::byte b) { return b != std::byte{0}; })) {
        throw Error(E2BIG, "%s uses fields that this libxprtrdma lacks; upgrade it", what);
    }
}

}  // namespace xprtrdma::rpc
