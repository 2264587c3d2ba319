#pragma once

#include "rpc/client/leader_follower.hpp"
#include "xprt/requester/transport.hpp"

namespace xprtrdma::rpc {

/// How threads wait for one transport, and run it when it has work. There are three ways:
///
/// - process() sleeps once, for an application that has no loop of its own.
/// - process_readable() is for an application whose own loop has found the descriptor readable.
/// - wait() sleeps until a thread's own call needs it.
///
/// Every member needs the lock of threads(), unless it is static.
class EventLoop : Immovable {
public:
    /// Unless it is `shared` among threads, there is no lock.
    EventLoop(xprt::Transport& transport, Poller& poller, Wakeup& wakeup, Duration busy_poll,
              bool shared) noexcept
        : transport_(transport),
          poller_(poller),
          wakeup_(wakeup),
          busy_poll_(busy_poll),
          threads_(shared, [&transport] { transport.flush(); }) {}

    [[nodiscard]] LeaderFollower& threads() noexcept { return threads_; }

    /// As xprtrdma_process. Throws Error inside a callback.
    std::size_t process(int timeout_ms, CancelPoint cancel = {});
    /// As process(0), when the descriptor is known to be readable. It may leave some of the work
    /// for the next call, and the descriptor readable. Guessing what is ready saves libnfs a system
    /// call, and a tenth or more of the time of a small READ at depth 1.
    std::size_t process_readable();
    /// Processes without sleeping, until a call completes or busy_poll or the timeout has passed.
    std::size_t spin(int timeout_ms) noexcept;
    /// Processes, or waits for the thread that does, until `done()` or the time is up.
    /// Whoever makes `done()` true wakes `waiter`, unless that watches all.
    template <typename Done>
    void wait(LeaderFollower::Waiter& waiter, Time until, CancelPoint cancel, Done done) {
        while (!done() && (until == never || now() < until)) {
            threads_.take_turn(waiter, until, cancel,
                               [&] { lead(milliseconds_to(until), cancel); });
        }
        threads_.leave();
    }

    /// Runs one of the application's functions, which may use the transport but not wait for it.
    template <typename Callback>
    void call_back(Callback callback) noexcept {
        ++callbacks_running_;
        callback();
        --callbacks_running_;
    }
    [[nodiscard]] bool in_callback() const noexcept { return callbacks_running_ > 0; }
    /// Throws Error inside a callback, where waiting would be waiting for oneself.
    void check_may_wait() const;

    [[nodiscard]] static Time now() noexcept { return read_clock(); }
    /// As a timeout for process().
    [[nodiscard]] static int milliseconds_to(Time until) noexcept;

private:
    std::size_t lead(int timeout_ms, CancelPoint cancel);
    void sleep(Poller::Events& events, int timeout_ms, CancelPoint cancel);

    xprt::Transport& transport_;
    Poller& poller_;
    Wakeup& wakeup_;
    const Duration busy_poll_;
    LeaderFollower threads_;
    int callbacks_running_ = 0;
    /// While spinning, when the Poller was last asked.
    Time last_poll_;
    /// For process_readable(): what the Poller last reported, and how often to assume it again.
    Poller::Events likely_events_;
    int guesses_left_ = 0;
};

}  // namespace xprtrdma::rpc
