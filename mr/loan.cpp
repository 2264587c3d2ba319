#include "mr/loan.hpp"

#include "mr/pools/device_memory.hpp"

namespace xprtrdma::mr {

// This runs without the transport's lock. So it pins through the quota, which any thread may use,
// and not through Domain::pin, which may trim the transport's pool.
void Loans::prepare() noexcept {
    const Domain& domain = device_->domain();
    for (Loan* loan : {&read, &write, &reply}) {
        if (loan->to_copy_.length() > 0) {
            loan->to_copy_.copy_to(loan->buffer_->memory().data());
        }
        if (!loan->to_pin_.empty()) {
            std::ignore = domain.quota().pin(domain.protection_domain(), loan->to_pin_,
                                             loan->rights_, Charge::call, loan->registration_);
        }
    }
}

void Loans::drop_unlent() noexcept {
    for (Loan* loan : {&read, &write, &reply}) {
        loan->registration_.reset();
        loan->to_copy_ = {};
        loan->to_pin_ = {};
        if (loan->mws_.empty()) {
            loan->return_buffer();
        }
    }
}

}  // namespace xprtrdma::mr
