#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/cancellation.hpp"
#include "base/list.hpp"
#include "base/timer.hpp"

namespace xprtrdma::rpc {

/// Lets many threads use a transport, which has one owner: the holder of this lock.
///
/// Of the threads that wait, one leads. It sleeps on the transport's descriptor, without the lock,
/// and processes for all. Each of the others sleeps until its own call ends or the lead is free.
/// Unless it is enabled, none of this takes a lock.
///
/// A thread that is cancelled in its sleep takes the lock again, and passes on the lead.
class LeaderFollower : Immovable {
public:
    class Waiter : public Linked, Immovable {
    public:
        /// With the lock held, once what it waits for has happened.
        void wake() noexcept {
            if (asleep_) {
                woken_.notify_one();
            }
        }
        /// Whether to wake it after each round of processing, since nobody else will.
        bool watches_all = false;

    private:
        friend class LeaderFollower;
        bool asleep_ = false;
        std::condition_variable woken_;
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

    explicit LeaderFollower(bool enabled) noexcept : enabled_(enabled) {}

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

    /// If nobody leads now, wakes a follower to take over.
    void leave() noexcept {
        if (!has_leader_ && !waiters_.empty()) {
            waiters_.front().wake();
        }
    }

    /// For the leader: runs `sleep` without the lock.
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
        mutex_.unlock();
    }
    template <typename Lead>
    void as_leader(Lead lead) {
        has_leader_ = true;
        undo_if_unwound(lead, [&] {
            has_leader_ = false;
            leave();
        });
        has_leader_ = false;
        for (Waiter& other : waiters_) {
            if (other.watches_all) {
                other.wake();
            }
        }
    }
    void follow(Waiter& waiter, Time until, CancelPoint cancel);
    void watch_one_round(int timeout_ms, CancelPoint cancel);

    bool enabled_;
    bool has_leader_ = false;
    std::mutex mutex_;
    std::atomic<std::thread::id> holder_;
    List<Waiter> waiters_;
};

}  // namespace xprtrdma::rpc
