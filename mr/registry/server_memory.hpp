#pragma once

#include <map>
#include <mutex>

#include "base/roster.hpp"
#include "mr/budget/quota.hpp"
#include "mr/registry/registered_memory.hpp"
#include "mr/strategy_choice.hpp"

namespace xprtrdma::mr {

class RegistryView;

/// What a transport and its clones share: the strategy, the application's registered memory, and
/// each protection domain with the regions for that memory. It outlives every connection, so a
/// reconnect pins nothing.
///
/// Any thread may use it, and it takes a lock. Each transport keeps what its calls need in a
/// RegistryView of its own, so that a warm call only reads the generation here.
class ServerMemory : Immovable {
public:
    /// One protection domain, with the regions for the registered memory. It lasts for as long as
    /// any transport keeps it.
    class DomainRegions : Immovable {
    public:
        DomainRegions(std::shared_ptr<ProtectionDomain> domain, const Strategy& strategy,
                      StrategyWanted wanted) noexcept
            : domain_(std::move(domain)),
              strategy_(strategy),
              in_place_(strategy.lends_registered(*domain_, wanted)) {}

        [[nodiscard]] ProtectionDomain& protection_domain() const noexcept { return *domain_; }
        [[nodiscard]] const Strategy& strategy() const noexcept { return strategy_; }
        /// Whether `piece`, which begins in `memory`, may be lent through the region of all of
        /// that.
        [[nodiscard]] bool may_back(const RegisteredMemory& memory, Bytes piece) const noexcept {
            const MutableBytes range = memory.range;
            if (in_place_ == InPlace::always || memory.dmabuf) {
                return piece.size() <=
                       address_of(range.data()) + range.size() - address_of(piece.data());
            }
            return in_place_ == InPlace::whole_ranges && piece.data() == range.data() &&
                   piece.size() == range.size();
        }

    private:
        friend class ServerMemory;
        std::shared_ptr<ProtectionDomain> domain_;
        const Strategy& strategy_;
        InPlace in_place_;
        /// Every clone reads a region, so nothing that is written shares its cache line.
        struct alignas(cache_line) SharedRegistration : Registration {};
        /// By the start of the registered range.
        std::map<const std::byte*, SharedRegistration> regions_;
    };

    /// How many calls of one transport name one range. Only that transport writes it.
    struct alignas(cache_line) HoldCount {
        std::atomic<std::uint32_t> calls = 0;
    };

    ServerMemory(const Settings& settings, LockedMemory& process) noexcept;
    /// For a child process: the same strategy and registered memory as `parents`, and nothing
    /// pinned. Throws std::bad_alloc.
    ServerMemory(const ServerMemory& parents, LockedMemory& process);

    [[nodiscard]] const Settings& settings() const noexcept { return settings_; }
    /// That of the registered memory. Each transport has another, for its buffers and calls.
    [[nodiscard]] const Quota& quota() const noexcept { return quota_; }
    [[nodiscard]] StrategyChoice& choice() noexcept { return choice_; }
    [[nodiscard]] const Strategy& strategy() const noexcept { return choice_.current(); }

    /// Throws Error if the device lacks the strategy.
    std::shared_ptr<DomainRegions> attach(const std::shared_ptr<ProtectionDomain>& domain);

    /// Pins the memory on every attached device that can lend any part of it. Throws Error.
    void add(const RegisteredMemory& memory);
    /// Throws Error if no range starts there, or if a call of any transport holds it.
    void remove(const std::byte* start);

    /// Whether any of the registered memory is a dma-buf. It takes no lock.
    [[nodiscard]] bool has_dmabuf() const noexcept {
        return dmabufs_.load(std::memory_order_relaxed) > 0;
    }
    /// The range of the first dma-buf that `piece` overlaps; empty if there is none.
    [[nodiscard]] XPRTRDMA_SLOW_PATH Bytes dmabuf_under(Bytes piece) const noexcept;
    /// Both take the start of a dma-buf's range. The first throws Error if it is none.
    void set_dmabuf_copy(const std::byte* start, DmabufCopy copy);
    [[nodiscard]] DmabufCopy dmabuf_copy(const std::byte* start) const noexcept;

    /// Rises with every add() and remove(). It is 0 until the first.
    [[nodiscard]] std::uint64_t generation() const noexcept { return generation_; }
    /// Whether add() has been called, even in vain.
    [[nodiscard]] bool ever_registered() const noexcept { return ever_registered_; }

private:
    friend class RegistryView;

    struct Entry {
        RegisteredMemory memory;
        DmabufCopy copy{};
        std::map<const RegistryView*, std::shared_ptr<HoldCount>> counts{};
    };
    /// A registered range or a gap, as one RegistryView knows it.
    struct Stretch {
        std::uint64_t start = 0;
        std::uint64_t end = 0;
        /// Both are null in a gap. `memory` may be used only under a hold.
        std::shared_ptr<HoldCount> count{};
        const RegisteredMemory* memory = nullptr;
        bool is_dmabuf = false;
    };

    /// Needs the lock. Throws std::bad_alloc.
    Stretch stretch_at(std::uint64_t address, const RegistryView& view);
    void forget(const RegistryView& view) noexcept;
    /// Pins the memory on this device, unless add() has.
    Failure region_of(DomainRegions& device, const RegisteredMemory& memory,
                      const Region*& region) noexcept;
    Failure pin(DomainRegions& device, const RegisteredMemory& memory,
                const Region*& region) noexcept;
    Failure back(const DomainRegions& device, const RegisteredMemory& memory,
                 Registration& into) noexcept;
    void erase(const std::byte* start) noexcept;

    // Warm calls read these, so they have a cache line of their own.
    alignas(cache_line) std::atomic<std::uint64_t> generation_ = 0;
    std::atomic<std::size_t> dmabufs_ = 0;
    std::atomic<bool> ever_registered_ = false;
    std::atomic<const RegistryView*> counting_view_ = nullptr;
    StrategyChoice choice_;

    alignas(cache_line) const Settings settings_;
    Quota quota_;
    mutable std::mutex mutex_;
    Roster<DomainRegions> devices_;
    /// By start. It is changed under a ForkLock too, since a child reads it without the mutex.
    std::map<const std::byte*, Entry> registered_;
};

}  // namespace xprtrdma::mr
