#pragma once

#include "mr/loan.hpp"
#include "mr/pools/device_memory.hpp"

namespace xprtrdma::mr {

/// One transport's memory: its quota, its holds on the registered memory, and a DeviceMemory for
/// each device that it has connected through. That stays until the device is lost or the transport
/// is closed.
class TransportMemory : Immovable {
public:
    TransportMemory(std::shared_ptr<ServerMemory> server, FaultLog& log) noexcept
        : server_(std::move(server)),
          process_(server_->quota().process()),
          quota_(server_->settings().max_pinned, process_),
          user_(process_, quota_),
          registry_(*server_, log) {}

    [[nodiscard]] ServerMemory& server() const noexcept { return *server_; }
    [[nodiscard]] RegistryView& registry() noexcept { return registry_; }
    [[nodiscard]] const RegistryView& registry() const noexcept { return registry_; }
    /// As Quota::write_to. Of several clones, only one counts the memory that they share.
    void write_to(Counters& counters) const noexcept {
        quota_.write_to(counters);
        if (server_->ever_registered() && registry_.counts_registered_memory()) {
            server_->quota().add_to(counters);
        }
    }

    /// As ServerMemory::add, but it frees idle buffers if they are in the way.
    void add(const RegisteredMemory& memory);

    /// Throws Error if the device lacks the strategy.
    DeviceMemory& on(const std::shared_ptr<ProtectionDomain>& domain);
    /// Lets go of each device that is lost or has the wrong strategy, once no connection uses it.
    void release_obsolete() noexcept;
    /// No connection is left.
    void release_all() noexcept { devices_.clear(); }

    // For loans that hold memory outside any connection.
    /// Keeps the device's memory from being freed until the loans are cleared.
    void bind(Loans& loans, DeviceMemory& device) noexcept;
    /// Their call has begun to wait, so that no thread is using them.
    void note_waiting(Loans& loans) noexcept;
    /// Takes back whatever they hold, except what a connection has lent since.
    void clear(Loans& loans) noexcept {
        if (loans.device() != nullptr) {
            unbind(loans);
        }
    }
    /// Clears the loans of all waiting calls. False if there were none.
    bool clear_waiting() noexcept;
    [[nodiscard]] bool any_bound() const noexcept { return bound_ > 0; }

    /// Frees every idle buffer and slab, and what waiting calls hold. False if there was nothing.
    XPRTRDMA_SLOW_PATH bool trim() noexcept;
    /// Frees idle buffers and slabs, except for the one small buffer which most calls need.
    void trim_for_idling() noexcept;

    void set_busy() noexcept { user_.set_busy(true); }
    /// After each round of processing, gives back what the rest of the process may need.
    void end_round(bool calls_in_flight, bool idle) noexcept {
        user_.set_busy(calls_in_flight);
        if (process_.claimed_by_another(quota_)) {
            trim();
        } else if (idle && process_.crowded()) {
            trim(Trim::spares);
        }
    }

    [[nodiscard]] bool others_can_return_memory() const noexcept {
        return user_.returnable_by_others() > 0;
    }
    /// For a transport that has no call in flight and lacks memory: asks the process's other
    /// transports for it. See LockedMemory.
    enum class Prospect : std::uint8_t { none, next_in_line, behind_another };
    Prospect ask_others(const Failure& failure) noexcept;
    void stop_asking() noexcept { process_.withdraw_claim(quota_); }

private:
    XPRTRDMA_SLOW_PATH bool trim(Trim how) noexcept;
    void unbind(Loans& loans) noexcept;

    std::shared_ptr<ServerMemory> server_;
    LockedMemory& process_;
    Quota quota_;
    LockedMemory::User user_;
    RegistryView registry_;
    std::vector<std::unique_ptr<DeviceMemory>> devices_;
    std::size_t bound_ = 0;
    List<Loans> waiting_;
};

}  // namespace xprtrdma::mr
