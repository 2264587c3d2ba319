#include "mr/registry/region_cache.hpp"

namespace xprtrdma::mr {

RegionCache::Found RegionCache::ask(Bytes piece) noexcept {
    const Found found = holder_.server().look_up(device_, piece, generation_);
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
        by_end_.insert_or_assign(found.end, found);
    } catch (const std::bad_alloc&) {
        // The next call asks again.
    }
    return found;
}

}  // namespace xprtrdma::mr
