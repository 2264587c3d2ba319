#pragma once

#include "base/log.hpp"
#include "mr/holder.hpp"

namespace xprtrdma::mr {

/// One transport's copy of what ServerMemory has said about addresses, on one device. With it, a
/// call finds its registered memory without a lock. It is as of its Holder's generation, and only
/// memory that a call holds may be looked up.
///
/// It knows only what the application registered. Nothing is pinned just because a call used it:
/// such a cache would go stale on munmap.
class RegionCache : Immovable {
public:
    using Found = ServerMemory::Found;

    RegionCache(const Holder& holder, ServerMemory::DomainRegions& device, FaultLog& log) noexcept
        : holder_(holder), device_(device), log_(log) {}

    /// `memory` is the registered range in which `piece` begins. `region` is null unless all of
    /// `piece` lies in that range.
    [[nodiscard]] Found find(Bytes piece) noexcept {
        const std::uint64_t address = address_of(piece.data());
        if (generation_ != holder_.generation()) {
            clear();
        }
        const auto at = by_end_.upper_bound(address);
        Found found =
            at != by_end_.end() && at->second.start <= address ? at->second : ask(address);
        if (piece.size() > found.end - address) {
            found.region = nullptr;
        }
        return found;
    }

    /// Memory that could not be pinned is then tried again.
    void clear() noexcept {
        generation_ = holder_.generation();
        by_end_.clear();
    }

private:
    XPRTRDMA_SLOW_PATH Found ask(std::uint64_t address) noexcept;

    const Holder& holder_;
    ServerMemory::DomainRegions& device_;
    FaultLog& log_;
    std::uint64_t generation_ = 0;
    std::map<std::uint64_t, Found> by_end_;
};

}  // namespace xprtrdma::mr
