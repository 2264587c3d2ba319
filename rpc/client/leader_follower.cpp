#include "rpc/client/leader_follower.hpp"

namespace xprtrdma::rpc {

void LeaderFollower::follow(Waiter& waiter, Time until) noexcept {
    waiters_.push_back(waiter);
    waiter.asleep_ = true;
    holder_.store({}, std::memory_order_relaxed);
    std::unique_lock lock(mutex_, std::adopt_lock);
    if (until == never) {
        waiter.woken_.wait(lock);  // NOLINT(bugprone-spuriously-wake-up-functions): callers loop
    } else {
        waiter.woken_.wait_until(lock, until);  // NOLINT(bugprone-spuriously-wake-up-functions)
    }
    lock.release();
    holder_.store(std::this_thread::get_id(), std::memory_order_relaxed);
    waiter.asleep_ = false;
    waiters_.remove(waiter);
}

void LeaderFollower::watch_one_round(int timeout_ms) noexcept {
    Waiter waiter;
    waiter.watches_all = true;
    follow(waiter, timeout_ms < 0
                       ? never
                       : std::chrono::steady_clock::now() + std::chrono::milliseconds(timeout_ms));
}

}  // namespace xprtrdma::rpc
