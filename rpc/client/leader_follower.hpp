#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "base/cancellation.hpp"
#include "base/inlining.hpp"
#include "base/list.hpp"
#include "base/timer.hpp"

namespace xprtrdma::rpc {

/// Lets many threads use a transport, which has one owner: the holder of this lock.
///
/// Of the threads that wait, one leads. It sleeps on the transport's descriptor, without the lock,
/// and processes for all. Each of the others sleeps until its own call ends or the lead is free.
/// They are woken only once the lock has been let go, so that none wakes just to wait for it. Each
/// sleeps on one bit of a futex that it shares with others, so one system call wakes a whole batch.
/// Unless it is enabled, none of this takes a lock.
///
/// A thread that is cancelled in its sleep takes the lock again, and passes on the lead.
class LeaderFollower : Immovable {
public:
    class Waiter : public Linked, Immovable {
    public:
        /// Whether to wake it after each round of processing, since nobody else will.
        bool watches_all = false;

    private:
        friend class LeaderFollower;
        bool asleep_ = false;
        /// Where it sleeps: an index into `futexes_`, and its bit there.
        std::size_t futex_ = 0;
        std::uint32_t bit_ = 0;
    };

    /// Holds the lock, unless this thread has it already: callbacks run with it.
    class Guard : Immovable {
    public:
        explicit Guard(LeaderFollower& threads) noexcept
            : threads_(threads), taken_(threads.enabled_ && !threads.held()) {
            if (taken_) {
                threads_.lock();
            }
        }
        ~Guard() {
            if (taken_) {
                threads_.unlock();
            }
        }

    private:
        LeaderFollower& threads_;
        bool taken_;
    };

    /// `after_wakeups` runs, with the lock, whenever the last of the threads that were woken takes
    /// it.
    LeaderFollower(bool enabled, std::function<void()> after_wakeups) noexcept
        : enabled_(enabled), after_wakeups_(std::move(after_wakeups)) {}

    /// With the lock held: runs `lead` if no thread leads, or else sleeps once, at most `until`.
    /// The caller repeats this as it needs, and then calls leave().
    template <typename Lead>
    void take_turn(Waiter& waiter, Time until, CancelPoint cancel, Lead lead) {
        if (has_leader_) {
            follow(waiter, until, cancel);
        } else {
            as_leader(lead);
        }
    }

    /// One turn for a thread that waits for no call in particular. Returns what `lead` does, or 0.
    template <typename Lead>
    std::size_t take_one_turn(int timeout_ms, CancelPoint cancel, Lead lead) {
        std::size_t result = 0;
        if (has_leader_) {
            watch_one_round(timeout_ms, cancel);
        } else {
            as_leader([&] { result = lead(); });
        }
        leave();
        return result;
    }

    /// With the lock held, once what the waiter waits for has happened.
    void wake(Waiter& waiter) noexcept {
        if (std::exchange(waiter.asleep_, false)) {
            waiters_.remove(waiter);
            ++waking_;
            // A changed value stops a thread that is only now going to sleep.
            std::atomic<std::uint32_t>& futex = futexes_[waiter.futex_];
            futex.store(futex.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
            bits_to_wake_[waiter.futex_] |= waiter.bit_;
            any_to_wake_ = true;
        }
    }
    /// Whether a thread has been woken, and is yet to take the lock.
    [[nodiscard]] bool any_waking() const noexcept { return waking_ > 0; }

    /// If nobody leads now, wakes a follower to take over. A thread that is waking does as well: it
    /// will lead, or else come here.
    void leave() noexcept {
        if (!has_leader_ && !any_waking() && !waiters_.empty()) {
            wake(waiters_.front());
        }
    }

    /// Runs `sleep`, or any other work that leaves the transport alone, without the lock.
    template <typename Sleep>
    void unlocked(Sleep sleep) {
        if (enabled_) {
            unlock();
        }
        const auto lock_again = [&] {
            if (enabled_) {
                lock();
            }
        };
        undo_if_unwound(sleep, lock_again);
        lock_again();
    }

    /// Whether this thread has the lock.
    [[nodiscard]] bool held() const noexcept {
        return holder_.load(std::memory_order_relaxed) == std::this_thread::get_id();
    }

private:
    void lock() noexcept {
        mutex_.lock();
        holder_.store(std::this_thread::get_id(), std::memory_order_relaxed);
    }
    void unlock() noexcept {
        holder_.store({}, std::memory_order_relaxed);
        if (any_to_wake_) {
            unlock_and_wake();
        } else {
            mutex_.unlock();
        }
    }
    XPRTRDMA_SIDE_PATH void unlock_and_wake() noexcept;
    template <typename Lead>
    void as_leader(Lead lead) {
        has_leader_ = true;
        undo_if_unwound(lead, [&] {
            has_leader_ = false;
            leave();
        });
        has_leader_ = false;
        if (watchers_ > 0) {
            wake_watchers();
        }
    }
    XPRTRDMA_SLOW_PATH void wake_watchers() noexcept;
    void follow(Waiter& waiter, Time until, CancelPoint cancel);
    void watch_one_round(int timeout_ms, CancelPoint cancel);

    bool enabled_;
    std::function<void()> after_wakeups_;
    bool has_leader_ = false;
    std::mutex mutex_;
    std::atomic<std::thread::id> holder_;
    /// Those that are asleep, and how many of them watch all.
    List<Waiter> waiters_;
    std::size_t watchers_ = 0;
    std::size_t waking_ = 0;

    /// Followers take the 256 bits in turn. Two that share one wake each other for nothing.
    std::array<std::atomic<std::uint32_t>, 8> futexes_{};
    std::uint8_t next_bit_ = 0;
    /// The followers to wake when the lock is let go.
    std::array<std::uint32_t, 8> bits_to_wake_{};
    bool any_to_wake_ = false;
};

}  // namespace xprtrdma::rpc
