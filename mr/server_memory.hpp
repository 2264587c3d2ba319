#pragma once

#include <map>
#include <mutex>

#include "base/roster.hpp"
#include "mr/quota.hpp"
#include "mr/strategy_choice.hpp"

namespace xprtrdma::mr {

/// A range of memory that the application registered.
struct RegisteredMemory {
    enum class Kind : std::uint8_t {
        host,
        /// A device's memory. The range only names it, and need not be mapped.
        dmabuf,
    };

    MutableBytes range;
    Kind kind = Kind::host;

    [[nodiscard]] bool processor_may_touch() const noexcept { return kind == Kind::host; }
};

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
    };

    ServerMemory(const Settings& settings, LockedMemory& process) noexcept;
    /// For a child process: the same strategy and registered memory as `parents`, and nothing
    /// pinned. Throws std::bad_alloc.
    ServerMemory(const ServerMemory& parents, LockedMemory& process);

    [[nodiscard]] const Settings& settings() const noexcept { return settings_; }
    [[nodiscard]] Quota& quota() noexcept { return quota_; }
    [[nodiscard]] StrategyChoice& choice() noexcept { return choice_; }

    /// Throws Error if the device lacks the strategy.
    std::shared_ptr<DomainRegions> attach(const std::shared_ptr<ProtectionDomain>& domain);

    /// Pins the memory on every device that is attached. Throws Error.
    void add(const RegisteredMemory& memory);
    /// The range that was added at `start`; empty if none was.
    [[nodiscard]] MutableBytes range_at(const std::byte* start) const noexcept;
    /// No call may be using it.
    void remove(const std::byte* start) noexcept;

    /// On a device that was attached after the memory was added, this is what pins it.
    Failure look_up(DomainRegions& device, std::uint64_t address, Found& found) noexcept;
    /// Changes with every add() and remove(), after which earlier answers of look_up() are void.
    [[nodiscard]] std::uint64_t generation() const noexcept {
        return generation_.load(std::memory_order_acquire);
    }

private:
    Failure pin(DomainRegions& device, const RegisteredMemory& memory,
                const Region*& region) noexcept;
    void erase(const std::byte* start) noexcept;

    const Settings settings_;
    Quota quota_;
    StrategyChoice choice_;
    std::atomic<std::uint64_t> generation_ = 0;

    mutable std::mutex mutex_;
    Roster<DomainRegions> devices_;
    /// By start. It is changed under a ForkLock too, since a child reads it without the mutex.
    std::map<const std::byte*, RegisteredMemory> registered_;
};

}  // namespace xprtrdma::mr
