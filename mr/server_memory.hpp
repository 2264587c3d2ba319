#pragma once

#include <map>
#include <mutex>

#include "base/roster.hpp"
#include "mr/quota.hpp"
#include "mr/registered_memory.hpp"
#include "mr/strategy_choice.hpp"

namespace xprtrdma::mr {

/// All that is known and pinned for one server: the quota, the strategy, the application's
/// registered memory, and each protection domain with the regions for that memory. It outlives
/// every connection, so a reconnect pins nothing.
///
/// Its own state is locked. A transport reaches it through a TransportMemory of its own, which
/// keeps what a call needs, so that a warm call does not come here.
class ServerMemory : Immovable {
public:
    /// One protection domain, with the regions for the registered memory. It lasts for as long as
    /// any transport keeps it.
    class DomainRegions : Immovable {
    public:
        DomainRegions(std::shared_ptr<ProtectionDomain> domain, const Strategy& strategy) noexcept
            : domain_(std::move(domain)), strategy_(strategy) {}

        [[nodiscard]] ProtectionDomain& protection_domain() const noexcept { return *domain_; }
        [[nodiscard]] const Strategy& strategy() const noexcept { return strategy_; }

    private:
        friend class ServerMemory;
        std::shared_ptr<ProtectionDomain> domain_;
        const Strategy& strategy_;
        /// By the start of the registered range.
        std::map<const std::byte*, Registration> regions_;
    };

    /// What lies at an address: registered memory, or the gap between two such ranges.
    struct Found {
        std::uint64_t start = 0;
        std::uint64_t end = 0;
        /// Null in a gap.
        const RegisteredMemory* memory = nullptr;
        /// Null in a gap, and if the memory cannot be pinned on this device.
        const Region* region = nullptr;
        /// Why it cannot.
        Failure failure{};
    };

    ServerMemory(const Settings& settings, LockedMemory& process) noexcept;
    /// For a child process: the same strategy and registered memory as `parents`, and nothing
    /// pinned. Throws std::bad_alloc.
    ServerMemory(const ServerMemory& parents, LockedMemory& process);

    [[nodiscard]] const Settings& settings() const noexcept { return settings_; }
    [[nodiscard]] Quota& quota() noexcept { return quota_; }
    [[nodiscard]] const Quota& quota() const noexcept { return quota_; }
    [[nodiscard]] StrategyChoice& choice() noexcept { return choice_; }
    [[nodiscard]] const Strategy& strategy() const noexcept { return choice_.current(); }

    /// Throws Error if the device lacks the strategy.
    std::shared_ptr<DomainRegions> attach(const std::shared_ptr<ProtectionDomain>& domain);

    /// Pins the memory on every device that is attached. Throws Error.
    void add(const RegisteredMemory& memory);
    /// The range that was added at `start`; empty if none was.
    [[nodiscard]] MutableBytes range_at(const std::byte* start) const noexcept;
    /// No call may be using it.
    void remove(const std::byte* start) noexcept;

    /// Whether any of the registered memory is a dma-buf. It takes no lock.
    [[nodiscard]] bool has_dmabuf() const noexcept {
        return dmabufs_.load(std::memory_order_relaxed) > 0;
    }
    /// The range of the first dma-buf that `piece` overlaps; empty if there is none.
    [[nodiscard]] XPRTRDMA_SLOW_PATH Bytes dmabuf_under(Bytes piece) const noexcept;

    /// On a device that was attached after the memory was added, this is what pins it.
    Found look_up(DomainRegions& device, std::uint64_t address) noexcept;
    /// Changes with every add() and remove(), after which earlier answers of look_up() are void.
    [[nodiscard]] std::uint64_t generation() const noexcept {
        return generation_.load(std::memory_order_acquire);
    }

private:
    Failure pin(DomainRegions& device, const RegisteredMemory& memory,
                const Region*& region) noexcept;
    Failure back(const DomainRegions& device, const RegisteredMemory& memory,
                 Registration& into) noexcept;
    void erase(const std::byte* start) noexcept;

    const Settings settings_;
    Quota quota_;
    StrategyChoice choice_;
    std::atomic<std::uint64_t> generation_ = 0;
    std::atomic<std::size_t> dmabufs_ = 0;

    mutable std::mutex mutex_;
    Roster<DomainRegions> devices_;
    /// By start. It is changed under a ForkLock too, since a child reads it without the mutex.
    std::map<const std::byte*, RegisteredMemory> registered_;
};

}  // namespace xprtrdma::mr
