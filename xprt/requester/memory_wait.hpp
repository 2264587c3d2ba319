#pragma once

#include "mr/pools/transport_memory.hpp"
#include "xprt/settings.hpp"

namespace xprtrdma::xprt {

/// How long the first waiting call waits for memory: for as long as any call in the process can
/// still return enough, and then for one second more. `hard` also waits out a lack of memory in
/// the system or the device, which no limit of this process has caused.
class MemoryWait {
public:
    /// Other transports have `timeo` to answer a claim. Their calls end or time out within that,
    /// unless nobody is running them.
    MemoryWait(mr::TransportMemory& memory, const Settings& settings) noexcept
        : memory_(memory), timeo_(settings.timeo), hard_(settings.hard) {}

    [[nodiscard]] bool active() const noexcept { return active_; }
    void begin() noexcept { active_ = true; }
    /// The call has been sent or has ended, so the next starts afresh.
    void end() noexcept {
        if (active_) {
            active_ = false;
            give_up_at_ = claim_ends_ = never;
            memory_.stop_asking();
        }
    }

    /// The transport's own calls are about to return memory, so the one-second countdown is
    /// stopped.
    void restart() noexcept { give_up_at_ = never; }
    /// For a transport with no call in flight: when to try again, or `never` if the call is to
    /// fail.
    Time next_try(const mr::Failure& failure, Time now) noexcept;

private:
    mr::TransportMemory& memory_;
    Duration timeo_;
    bool hard_;
    bool active_ = false;
    Time give_up_at_ = never;
    Time claim_ends_ = never;
};

}  // namespace xprtrdma::xprt
