#pragma once

#include <linux/aio_abi.h>

#include <atomic>
#include <optional>
#include <thread>

#include "base/descriptor.hpp"
#include "base/fork.hpp"

namespace xprtrdma::libnfs {

/// Signals an eventfd when another descriptor becomes readable, once for each arm(). The kernel
/// does that by itself, as the completion of a Linux AIO poll. Only where it refuses is a thread
/// started.
///
/// The kernel takes some 30 ms to destroy an AIO context. So the process keeps those that it has
/// finished with, for later polls, and never has more than it once used together.
class OneShotPoll : Immovable {
public:
    OneShotPoll(int watched, int eventfd) noexcept;
    ~OneShotPoll();

    /// Starts a poll, unless the last is unfinished. Call it after reading the eventfd: the kernel
    /// queues a completion before it signals, so an unfinished poll's signal is still to come.
    /// False if there can be no thread either.
    bool arm() noexcept;
    /// Whether the last poll is known to have finished. It makes no system call.
    [[nodiscard]] bool fired() const noexcept;
    /// Whether the last poll is known to be unfinished. It makes no system call.
    [[nodiscard]] bool waiting() const noexcept {
        return polling_ && ring() != nullptr && !fired();
    }

private:
    struct Ring;
    [[nodiscard]] Ring* ring() const noexcept;
    bool collect(long seconds) noexcept;
    void relay() noexcept;

    /// 0 once the kernel has refused.
    aio_context_t context_;
    /// The kernel knows a poll by the address of this.
    iocb request_{};
    std::atomic<bool> polling_ = false;

    /// Wakes the thread when `polling_` or `stopping_` has been set.
    Descriptor wake_thread_;
    std::optional<ForkRule> closed_in_child_;
    std::atomic<bool> stopping_ = false;
    std::thread thread_;
};

}  // namespace xprtrdma::libnfs
