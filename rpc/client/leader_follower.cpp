#include "rpc/client/leader_follower.hpp"

namespace xprtrdma::rpc {

void LeaderFollower::follow(Waiter& waiter, Time until, CancelPoint cancel) {
    waiters_.push_back(waiter);
    waiter.asleep_ = true;
    holder_.store({}, std::memory_order_relaxed);
    std::unique_lock lock(mutex_, std::adopt_lock);
    const auto sleep = [&] {
        if (until == never) {
            waiter.woken_.wait(
                lock);  // NOLINT(bugprone-spuriously-wake-up-functions): callers loop
        } else {
            waiter.woken_.wait_until(lock, until);  // NOLINT(bugprone-spuriously-wake-up-functions)
        }
    };
    // The wait takes the mutex again however it ends.
    const auto get_up = [&] {
        lock.release();
        holder_.store(std::this_thread::get_id(), std::memory_order_relaxed);
        waiter.asleep_ = false;
        waiters_.remove(waiter);
    };
    const auto get_up_and_leave = [&] {
        get_up();
        leave();
    };
    undo_if_unwound([&] { cancel.during(sleep); }, get_up_and_leave);
    get_up();
}

void LeaderFollower::watch_one_round(int timeout_ms, CancelPoint cancel) {
    Waiter waiter;
    waiter.watches_all = true;
    const std::chrono::milliseconds timeout(timeout_ms);
    follow(waiter, timeout_ms < 0 ? never : std::chrono::steady_clock::now() + timeout, cancel);
}

}  // namespace xprtrdma::rpc
