#pragma once

#include <vector>

#include "base/log.hpp"
#include "base/scatter.hpp"
#include "mr/registry/server_memory.hpp"

namespace xprtrdma::mr {

/// The registered ranges that one call names. No thread can deregister them until release().
class Holds : Immovable {
public:
    void release() noexcept {
        for (; !counts_.empty(); counts_.pop_back()) {
            std::atomic<std::uint32_t>& calls = counts_.back()->calls;
            calls.store(calls.load(std::memory_order_relaxed) - 1, std::memory_order_release);
        }
    }
    /// Takes over the holds of `other`, which is left with none. This one must hold nothing yet.
    void take_from(Holds& other) noexcept { counts_.swap(other.counts_); }

private:
    friend class RegistryView;
    std::vector<ServerMemory::HoldCount*> counts_;
    /// The generation of the registered memory in which they were taken.
    std::uint64_t generation_ = 0;
};

/// One transport's view of the registered memory: which ranges its calls hold, and the region of
/// each on each device. It knows only what the application registered. Nothing is pinned just
/// because a call used it: such a cache would go stale on munmap.
///
/// A warm call takes no lock, and writes only counts of this transport's own. It raises them, and
/// then checks that the ServerMemory's generation is still the one that it knows. A thread that
/// deregisters changes the generation, and then checks the counts. Both sides are sequentially
/// consistent, so at least one of them sees the other.
class RegistryView : Immovable {
public:
    using DomainRegions = ServerMemory::DomainRegions;

    /// What lies where a payload begins.
    struct Found {
        /// Null if that is not registered.
        const RegisteredMemory* memory = nullptr;
        /// Null unless the payload may be lent through the region of that whole range.
        const Region* region = nullptr;
        /// Why a dma-buf has no region.
        Failure failure{};
    };

    RegistryView(ServerMemory& server, FaultLog& log) noexcept;
    /// Every hold has been released.
    ~RegistryView();

    [[nodiscard]] ServerMemory& server() const noexcept { return server_; }
    /// The transport sees the ranges that were registered up to this generation, and no later ones.
    [[nodiscard]] std::uint64_t generation() const noexcept { return generation_; }
    /// Moves on to the present generation.
    void catch_up() noexcept;

    /// Holds every range that a new call's memory overlaps, unless it has done so already. It fails
    /// only if the heap is exhausted.
    Failure hold(const Scatter& message, const Scatter& destination, Holds& holds) noexcept {
        return server_.generation() == 0 ? Failure() : hold_ranges(message, destination, holds);
    }
    /// The same for a call that has waited. After this it holds all that the transport sees of its
    /// memory, and so may be lent.
    Failure renew(const Scatter& message, const Scatter& destination, Holds& holds) noexcept {
        return holds.generation_ == generation_ ? Failure()
                                                : hold_under_lock(message, destination, holds);
    }

    /// Only for memory that a call holds. It pins the range on this device, if that is yet to be
    /// done and `piece` can use it.
    [[nodiscard]] Found find(DomainRegions& device, Bytes piece) noexcept {
        const std::uint64_t address = address_of(piece.data());
        const auto at = known_.upper_bound(address);
        if (at == known_.end() || at->second.start > address) {
            return {};
        }
        Known& range = at->second;
        if (range.memory == nullptr || !device.may_back(*range.memory, piece)) {
            return {range.memory};
        }
        for (const auto& [pinned_on, region] : range.regions) {
            if (pinned_on == &device) {
                return {range.memory, region};
            }
        }
        return ask_for_region(device, range);
    }
    /// For when a device has gone. Memory that could not be pinned is then tried again too.
    void forget_regions() noexcept;

    /// As ServerMemory::dmabuf_under, but with no lock if a call has named this memory before.
    [[nodiscard]] XPRTRDMA_SLOW_PATH Bytes dmabuf_under(Bytes piece) const noexcept;

    /// Whether this is the one of the clones whose counters include the registered memory.
    [[nodiscard]] bool counts_registered_memory() const noexcept;

private:
    struct Known : ServerMemory::Stretch {
        /// The region is null where the range could not be pinned.
        std::vector<std::pair<const DomainRegions*, const Region*>> regions{};
    };

    Failure hold_ranges(const Scatter& message, const Scatter& destination, Holds& holds) noexcept;
    XPRTRDMA_SLOW_PATH Failure hold_under_lock(const Scatter& message, const Scatter& destination,
                                               Holds& holds) noexcept;
    bool hold_known(const Scatter& memory, Holds& holds) const;
    void learn(const Scatter& memory);
    XPRTRDMA_SLOW_PATH Found ask_for_region(DomainRegions& device, Known& range) noexcept;
    template <typename Visit>
    bool each_known(Bytes piece, Visit visit) const;

    ServerMemory& server_;
    FaultLog& log_;
    std::uint64_t generation_ = 0;
    /// What the ServerMemory has said in this generation, by the end of each stretch.
    std::map<std::uint64_t, Known> known_;
};

}  // namespace xprtrdma::mr
