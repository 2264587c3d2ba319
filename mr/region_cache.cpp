#include "mr/region_cache.hpp"

namespace xprtrdma::mr {

RegionCache::Found RegionCache::ask(std::uint64_t address) noexcept {
    const Found found = holder_.server().look_up(device_, address, generation_);
    if (found.failure && found.memory->dmabuf) {
        // Nothing can stand in for a dma-buf, so this call fails and the next tries again.
        return found;
    }
    if (found.failure) {
        Fault fault;
        holder_.server().quota().explain(found.failure, device_.protection_domain(), fault);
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
