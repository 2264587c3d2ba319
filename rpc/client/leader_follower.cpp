#include "rpc/client/leader_follower.hpp"

#include <array>
#include <span>

namespace xprtrdma::rpc {
namespace {

/// False if the time is up or a signal has come.
bool take(sem_t& semaphore, Time until) {
    if (until == never) {
        return sem_wait(&semaphore) == 0;
    }
    const auto seconds = std::chrono::floor<std::chrono::seconds>(until.time_since_epoch());
    const timespec limit{seconds.count(), (until.time_since_epoch() - seconds).count()};
    return sem_clockwait(&semaphore, CLOCK_MONOTONIC, &limit) == 0;
}

}  // namespace

void LeaderFollower::unlock_and_wake() noexcept {
    // Once the lock is free, only a waiter's semaphore may be touched.
    std::array<sem_t*, 64> later;
    std::size_t count = 0;
    while (to_wake_.size() > later.size()) {
        sem_post(&to_wake_.pop_front().woken_);
    }
    while (!to_wake_.empty()) {
        later[count++] = &to_wake_.pop_front().woken_;
    }
    mutex_.unlock();
    for (sem_t* const semaphore : std::span(later).first(count)) {
        sem_post(semaphore);
    }
}

void LeaderFollower::wake_watchers() noexcept {
    for (auto next = waiters_.begin(); next != waiters_.end();) {
        if (Waiter& waiter = *next++; waiter.watches_all) {
            wake(waiter);
        }
    }
}

void LeaderFollower::follow(Waiter& waiter, Time until, CancelPoint cancel) {
    waiters_.push_back(waiter);
    waiter.asleep_ = true;
    watchers_ += waiter.watches_all ? 1 : 0;
    bool posted = false;
    const auto get_up = [&] {
        watchers_ -= waiter.watches_all ? 1 : 0;
        if (std::exchange(waiter.asleep_, false)) {
            waiters_.remove(waiter);
            return;
        }
        // It woke by itself just as it was being woken. The semaphore must outlast that post.
        while (!posted) {
            const CancelGuard no_cancel;
            posted = take(waiter.woken_, never);
        }
        if (--waking_ == 0) {
            after_wakeups_();
        }
    };
    const auto sleep = [&] { cancel.during([&] { posted = take(waiter.woken_, until); }); };
    undo_if_unwound([&] { unlocked(sleep); },
                    [&] {
                        get_up();
                        leave();
                    });
    get_up();
}

void LeaderFollower::watch_one_round(int timeout_ms, CancelPoint cancel) {
    Waiter waiter;
    waiter.watches_all = true;
    const std::chrono::milliseconds timeout(timeout_ms);
    follow(waiter, timeout_ms < 0 ? never : std::chrono::steady_clock::now() + timeout, cancel);
}

}  // namespace xprtrdma::rpc
