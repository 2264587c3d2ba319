// How followers are woken. The linker sends the library's calls of syscall() here, to be counted.

#include <linux/futex.h>
#include <sys/syscall.h>

#include <boost/test/unit_test.hpp>
#include <cstdarg>
#include <deque>

#include "rpc/client/leader_follower.hpp"

using xprtrdma::rpc::LeaderFollower;

namespace {

std::atomic<int> futex_wakes = 0;

/// While this thread leads, `count` others go to sleep, and it wakes them all at once. Returns how
/// many system calls that took.
int wake_together(LeaderFollower& threads, std::size_t count) {
    struct Follower {
        LeaderFollower::Waiter waiter;
        bool answered = false;
        std::jthread thread;
    };
    std::deque<Follower> followers(count);
    std::size_t arrived = 0;
    const auto follow = [&](Follower& follower) {
        const LeaderFollower::Guard guard(threads);
        ++arrived;
        while (!follower.answered) {
            threads.take_turn(follower.waiter, xprtrdma::never, {}, [] {});
        }
        threads.leave();
    };
    futex_wakes = 0;
    const LeaderFollower::Guard guard(threads);
    threads.take_one_turn(0, {}, [&] {
        for (Follower& follower : followers) {
            follower.thread = std::jthread(follow, std::ref(follower));
        }
        while (arrived < count) {
            threads.unlocked(std::this_thread::yield);
        }
        for (Follower& follower : followers) {
            follower.answered = true;
            threads.wake(follower.waiter);
        }
        return std::size_t{0};
    });
    threads.unlocked([&] { followers.clear(); });
    return futex_wakes;
}

}  // namespace

extern "C" long __real_syscall(long number, ...);

extern "C" long __wrap_syscall(long number, ...) {
    std::array<long, 6> words{};
    std::va_list rest;
    va_start(rest, number);
    for (long& word : words) {
        word = va_arg(rest, long);
    }
    va_end(rest);
    if (number == SYS_futex && static_cast<int>(words[1]) == FUTEX_WAKE_BITSET_PRIVATE) {
        ++futex_wakes;
    }
    return __real_syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

BOOST_AUTO_TEST_SUITE(followers, *boost::unit_test::timeout(120))

BOOST_AUTO_TEST_CASE(sixteen_are_woken_by_one_system_call_and_the_last_flushes) {
    int flushes = 0;
    LeaderFollower threads(true, [&] { ++flushes; });
    BOOST_CHECK_EQUAL(wake_together(threads, 16), 1);
    BOOST_CHECK_EQUAL(flushes, 1);
}

BOOST_AUTO_TEST_CASE(none_is_left_asleep_when_they_outnumber_the_bits) {
    LeaderFollower threads(true, [] {});
    BOOST_CHECK_EQUAL(wake_together(threads, 300), 8);
    BOOST_CHECK(!threads.any_waking());
}

BOOST_AUTO_TEST_SUITE_END()
