#pragma once

#include "base/log.hpp"
#include "mr/registry/registry_view.hpp"

namespace xprtrdma::mr {

/// One transport's copy of what ServerMemory has said about addresses, on one device. With it, a
/// call finds its registered memory without a lock. It is as of its RegistryView's generation, and
/// only memory that a call holds may be looked up.
///
/// It knows only what the application registered. Nothing is pinned just because a call used it:
/// such a cache would go stale on munmap.
class RegionCache : Immovable {
public:
    using Found = ServerMemory::Found;

    RegionCache(const RegistryView& holder, ServerMemory::DomainRegions& device,
                FaultLog& log) noexcept
        : holder_(holder), device_(device), log_(log) {}

    /// `memory` is the registered range in which `piece` begins. `region` is null unless `piece`
    /// may be lent through that range's region.
    [[nodiscard]] Found find(Bytes piece) noexcept {
        const std::uint64_t address = address_of(piece.data());
        if (generation_ != holder_.generation()) {
            clear();
        }
        const auto at = by_end_.upper_bound(address);
        if (at == by_end_.end() || at->second.start > address) {
            return ask(piece);
        }
        Found found = at->second;
        if (found.memory == nullptr || !device_.may_back(*found.memory, piece)) {
            found.region = nullptr;
        } else if (found.region == nullptr && !found.failure) {
            // No earlier piece could use the region, so it has yet to be made.
            return ask(piece);
        }
        return found;
    }

    /// Memory that could not be pinned is then tried again.
    void clear() noexcept {
        generation_ = holder_.generation();
        by_end_.clear();
    }

private:
    XPRTRDMA_SLOW_PATH Found ask(Bytes piece) noexcept;

    const RegistryView& holder_;
    ServerMemory::DomainRegions& device_;
    FaultLog& log_;
    std::uint64_t generation_ = 0;
    std::map<std::uint64_t, Found> by_end_;
};

}  // namespace xprtrdma::mr
