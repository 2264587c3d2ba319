// xprtrdma_nfs_poll, alone and beside other ways of waiting.

#include <future>

#include "tests/libnfs/mount.hpp"

using namespace test;

namespace {

struct Reading {
    /// No wait here has a time limit of less than a minute, so a lost wake-up fails the test.
    void read(const std::function<int(pollfd&)>& wait_for) {
        std::ranges::fill(into, 0);
        BOOST_REQUIRE_EQUAL(transfer.read(nfs, file, into, 0), 0);
        for (int turns = 0; !transfer.done; ++turns) {
            pollfd wait{nfs_get_fd(nfs), static_cast<short>(nfs_which_events(nfs)), 0};
            BOOST_REQUIRE_EQUAL(wait_for(wait), 1);
            BOOST_REQUIRE(nfs_service(nfs, wait.revents) == 0 && turns < 10'000'000);
        }
        BOOST_REQUIRE(into == data);
    }

    OverRdma nfs;
    const Data data = noise(9001);
    nfsfh* file = nfs.file_of(data);
    Data into = Data(data.size());
    Transfer transfer;
};

int directly(pollfd& wait) {
    return xprtrdma_nfs_poll(&wait, 1, 60'000);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(waiting, Reading)

BOOST_AUTO_TEST_CASE(the_two_ways_of_waiting_can_be_mixed_in_any_order) {
    for (unsigned order = 0; order < 64; ++order) {
        unsigned turn = 0;
        read([&](pollfd& wait) {
            return (order >> turn++ % 6 & 1) != 0 ? directly(wait) : poll(&wait, 1, 60'000);
        });
    }
}

BOOST_AUTO_TEST_CASE(a_loop_that_always_asks_for_pollout_still_gets_its_replies) {
    read([](pollfd& wait) {
        wait.events |= POLLOUT;
        return directly(wait);
    });
}

BOOST_AUTO_TEST_CASE(an_idle_context_does_not_spin_either_way) {
    for (const auto wait_for : {xprtrdma_nfs_poll, poll, xprtrdma_nfs_poll}) {
        read(directly);
        int wakes = 0;
        for (pollfd wait{nfs_get_fd(nfs), POLLIN, 0}; wakes < 10 && wait_for(&wait, 1, 50) == 1;
             ++wakes) {
            nfs_service(nfs, wait.revents);
        }
        BOOST_CHECK_LT(wakes, 10);
    }
}

BOOST_AUTO_TEST_CASE(detaching_wakes_a_thread_that_sleeps_there) {
    nfs_close(nfs, file);
    nfs_unlink(nfs, nfs.scratch.front().c_str());
    pollfd wait{nfs_get_fd(nfs), POLLIN, 0};
    while (xprtrdma_nfs_poll(&wait, 1, 50) == 1) {
        nfs_service(nfs, wait.revents);
    }
    auto sleeper = std::async(std::launch::async, [&] { return directly(wait); });
    BOOST_REQUIRE(sleeper.wait_for(200ms) == std::future_status::timeout);
    xprtrdma_nfs_detach(nfs);
    BOOST_CHECK_EQUAL(sleeper.get(), 1);
    nfs.destroy(false);
}

BOOST_AUTO_TEST_CASE(other_descriptors_are_polled_as_ever) {
    std::array<int, 2> ends{};
    BOOST_REQUIRE_EQUAL(pipe(ends.data()), 0);
    std::array<pollfd, 2> waits{{{ends[0], POLLIN, 0}, {ends[1], POLLOUT, 0}}};
    BOOST_CHECK_EQUAL(xprtrdma_nfs_poll(waits.data(), 1, 1), 0);
    BOOST_CHECK_EQUAL(xprtrdma_nfs_poll(waits.data(), 2, -1), 1);
    BOOST_CHECK(waits[0].revents == 0 && waits[1].revents == POLLOUT);
    close(ends[0]);
    close(ends[1]);

    // That includes the number that a context has had.
    pollfd wait{nfs_get_fd(nfs), POLLIN, 0};
    nfs.destroy();
    BOOST_CHECK(xprtrdma_nfs_poll(&wait, 1, 0) == 1 && wait.revents == POLLNVAL);
}

BOOST_AUTO_TEST_CASE(a_contexts_transport_cannot_be_cloned) {
    BOOST_CHECK(xprtrdma_clone(xprtrdma_nfs_transport(nfs)) == nullptr && errno == EOPNOTSUPP);
}

BOOST_AUTO_TEST_SUITE_END()
