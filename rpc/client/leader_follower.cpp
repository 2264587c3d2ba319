#include "rpc/client/leader_follower.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

namespace xprtrdma::rpc {
namespace {

/// The C library declares syscall() as noexcept, and a thread that was cancelled inside it would
/// end the process. This pointer hides that promise from the compiler.
long (*const volatile cancellable_syscall)(long, ...) = syscall;

/// Sleeps until `bit` is woken, the time is up or a signal comes, unless the futex no longer holds
/// `seen`. It is a cancellation point, made in the way that the C library makes its own.
[[gnu::noinline]] void sleep_on(const std::atomic<std::uint32_t>& futex, std::uint32_t seen,
                                std::uint32_t bit, Time until) {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(until.time_since_epoch());
    const timespec limit{seconds.count(), (until.time_since_epoch() - seconds).count()};
    int type = PTHREAD_CANCEL_DEFERRED;
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
    cancellable_syscall(SYS_futex, &futex, FUTEX_WAIT_BITSET_PRIVATE, seen,
                        until == never ? nullptr : &limit, nullptr, bit);
    pthread_setcanceltype(type, nullptr);
}

}  // namespace

void LeaderFollower::unlock_and_wake() noexcept {
    const auto bits = std::exchange(bits_to_wake_, {});
    any_to_wake_ = false;
    mutex_.unlock();
    for (std::size_t futex = 0; futex < bits.size(); ++futex) {
        if (bits[futex] != 0) {
            syscall(SYS_futex, &futexes_[futex], FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, nullptr,
                    nullptr, bits[futex]);
        }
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
    waiter.futex_ = next_bit_ / 32U;
    waiter.bit_ = 1U << (next_bit_++ % 32U);
    const std::atomic<std::uint32_t>& futex = futexes_[waiter.futex_];
    const std::uint32_t seen = futex.load(std::memory_order_relaxed);
    const auto get_up = [&] {
        watchers_ -= waiter.watches_all ? 1 : 0;
        if (std::exchange(waiter.asleep_, false)) {
            waiters_.remove(waiter);
        } else if (--waking_ == 0) {
            after_wakeups_();
        }
    };
    const auto sleep = [&] { cancel.during([&] { sleep_on(futex, seen, waiter.bit_, until); }); };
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
