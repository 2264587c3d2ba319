#include "mr/pools/domain.hpp"

namespace xprtrdma::mr {

void Domain::require(const Failure& failure) const {
    if (failure) {
        Fault fault;
        explain(failure, fault);
        throw Error(fault);
    }
}

}  // namespace xprtrdma::mr
