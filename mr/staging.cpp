#include "mr/staging.hpp"

#include "mr/pools/transport_memory.hpp"

namespace xprtrdma::mr {

// The Domain's pool belongs to the transport, so this goes straight to the quota, which does not.
void Staging::prepare() noexcept {
    const Domain& domain = device_->domain();
    for (Part* part : {&read, &write, &reply}) {
        if (part->source.length() > 0) {
            part->source.copy_to(part->buffer->memory().data());
        }
        if (!part->to_pin.empty()) {
            std::ignore = domain.quota().pin(domain.protection_domain(), part->to_pin, part->rights,
                                             Charge::call, part->registration);
        }
    }
}

}  // namespace xprtrdma::mr
