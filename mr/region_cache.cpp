#include "mr/region_cache.hpp"

namespace xprtrdma::mr {

RegionCache::Found RegionCache::ask(std::uint64_t address) noexcept {
    const Found found = server_.look_up(device_, address);
    // A call that needs a dma-buf reports the failure itself, since nothing can stand in for that.
    if (found.failure && found.memory->processor_may_touch()) {
        Fault fault;
        server_.quota().explain(found.failure, device_.protection_domain(), fault);
        log_.remember(fault);
        log_.say(Level::warning, "registered memory is copied or pinned for each call for now: %s",
                 fault.text());
    }
    try {
        by_end_.emplace(found.end, found);
    } catch (const std::bad_alloc&) {
        // The next call asks again.
    }
    return found;
}

}  // namespace xprtrdma::mr
