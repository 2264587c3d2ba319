// Event loops that register the context's descriptor once, and call libnfs only when it is ready.

#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/select.h>

#include <thread>

#include "base/descriptor.hpp"
#include "tests/libnfs/mount.hpp"
#include "tests/support/child.hpp"

using namespace test;

namespace {

/// The last of these is edge-triggered too, and asks poll() what each edge means.
enum class Loop { poll, select, level_triggered, edge_triggered, asking };

/// No wait here has a time limit of less than a minute, so a lost wake-up fails the test.
class Looping {
public:
    Looping(Context& nfs, Loop loop) : nfs_(nfs), loop_(loop) {
        epoll_event event{loop >= Loop::edge_triggered ? EPOLLIN | EPOLLOUT | EPOLLET : EPOLLIN,
                          {}};
        BOOST_REQUIRE_EQUAL(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd_, &event), 0);
    }

    void finish(const Transfer& transfer) {
        for (int turns = 0; !transfer.done; ++turns) {
            BOOST_REQUIRE_LT(turns, 1000);
            // After a reconnect, libnfs asks for POLLOUT alone until an event tells it of that.
            const bool writes = nfs_which_events(nfs_) == (POLLIN | POLLOUT);
            BOOST_REQUIRE_EQUAL(nfs_service(nfs_, writes ? POLLOUT : wait()), 0);
        }
    }

private:
    /// Returns the events. A level-triggered loop does not wait for POLLOUT, which is always there.
    int wait() {
        pollfd polled{fd_, POLLIN, 0};
        fd_set selected{};
        FD_SET(fd_, &selected);
        timeval minute{60, 0};
        epoll_event event{EPOLLIN, {}};
        BOOST_REQUIRE_EQUAL(loop_ == Loop::poll ? poll(&polled, 1, 60'000)
                            : loop_ == Loop::select
                                ? select(fd_ + 1, &selected, nullptr, nullptr, &minute)
                                : epoll_wait(epoll_.get(), &event, 1, 60'000),
                            1);
        if (loop_ == Loop::asking) {
            xprtrdma_nfs_poll(&polled, 1, 0);
            return polled.revents | POLLOUT;
        }
        return static_cast<int>(event.events) | POLLOUT;
    }

    Context& nfs_;
    Loop loop_;
    int fd_ = nfs_get_fd(nfs_);
    xprtrdma::Descriptor epoll_{epoll_create1(0)};
};

struct FileToRead {
    /// So many READs together, around a synchronous call if `interrupted`.
    void read(Looping& loop, std::size_t depth, bool interrupted = false) {
        std::vector<Transfer> transfers(depth);
        std::vector<Data> rooms(depth, Data(data.size()));
        for (std::size_t i = 0; i < depth; ++i) {
            BOOST_REQUIRE_EQUAL(transfers[i].read(nfs, file, rooms[i], 0), 0);
        }
        BOOST_REQUIRE(!interrupted || nfs_access(nfs, "/", F_OK) == 0);
        for (std::size_t i = 0; i < depth; ++i) {
            loop.finish(transfers[i]);
            BOOST_REQUIRE(rooms[i] == data);
        }
    }

    // With two connections, a short call can overtake the READs.
    OverRdma nfs{"nconnect=2"};
    const Data data = noise(70001);
    nfsfh* file = nfs.file_of(data);
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(loops, FileToRead)

BOOST_AUTO_TEST_CASE(each_kind_gets_every_reply_with_or_without_synchronous_calls_between) {
    for (const Loop kind :
         {Loop::poll, Loop::select, Loop::level_triggered, Loop::edge_triggered, Loop::asking}) {
        Looping loop(nfs, kind);
        for (std::size_t round = 0; round < 12; ++round) {
            BOOST_TEST_INFO_SCOPE("loop " << static_cast<int>(kind) << ", round " << round);
            read(loop, 1 + round % 4, round % 3 == 1);
            BOOST_REQUIRE(round % 2 == 0 || nfs_access(nfs, "/", F_OK) == 0);
        }
    }
}

BOOST_AUTO_TEST_CASE(a_grandchild_may_register_the_descriptor_before_it_first_uses_the_context) {
    BOOST_CHECK(in_child([&] {
        return in_child([&] {
            Looping loop(nfs, Loop::edge_triggered);
            read(loop, 2);
            return true;
        });
    }));
}

// A child has lost its parent's calls, so libnfs reconnects there.
BOOST_AUTO_TEST_CASE(an_edge_triggered_loop_goes_on_after_a_reconnect) {
    Transfer transfer;
    Data room(data.size());
    BOOST_REQUIRE(transfer.read(nfs, file, room, 0) == 0 && nfs_service(nfs, POLLOUT) == 0);
    BOOST_CHECK(in_child([&] {
        Looping(nfs, Loop::edge_triggered).finish(transfer);
        return room == data;
    }));
    nfs.finish(transfer);
}

BOOST_AUTO_TEST_CASE(calls_that_callbacks_make_in_one_turn_are_posted_together) {
    OverRdma context;
    nfsfh* const small = context.file_of({});
    int unanswered = 0;
    static constexpr nfs_cb count = [](int, nfs_context*, void*, void* left) {
        --*static_cast<int*>(left);
    };
    std::function<void()> follow = [&] { nfs_fstat64_async(context, small, count, &unanswered); };
    const nfs_cb run = [](int, nfs_context*, void*, void* function) {
        (*static_cast<std::function<void()>*>(function))();
    };
    // The pause lets the replies gather. It grows until it is long enough.
    std::uint64_t calls = 0;
    for (auto pause = 20ms; calls < 6; pause *= 2) {
        BOOST_REQUIRE(pause < 60s);
        for (; unanswered < 8; ++unanswered) {
            BOOST_REQUIRE_EQUAL(nfs_fstat64_async(context, small, run, &follow), 0);
        }
        BOOST_REQUIRE_EQUAL(nfs_service(context, POLLOUT), 0);
        std::this_thread::sleep_for(pause);
        const std::uint64_t posts = context.counter("send_posts");
        const std::uint64_t before = context.counter("calls");
        BOOST_REQUIRE_EQUAL(nfs_service(context, POLLIN | POLLOUT), 0);
        calls = context.counter("calls") - before;
        BOOST_CHECK(calls < 6 || context.counter("send_posts") - posts <= calls / 2);
        context.run([&] { return unanswered == 0; });
    }
}

// Without spinning, a wait ends only when the transport's descriptor is readable.
BOOST_AUTO_TEST_CASE(with_busy_poll_a_synchronous_call_does_not_sleep) {
    const auto sleeps_of = [](const char* options, int calls) {
        OverRdma context(options);
        rusage before{};
        rusage after{};
        getrusage(RUSAGE_THREAD, &before);
        for (int call = 0; call < calls; ++call) {
            BOOST_REQUIRE_EQUAL(nfs_access(context, "/", F_OK), 0);
        }
        getrusage(RUSAGE_THREAD, &after);
        return after.ru_nvcsw - before.ru_nvcsw;
    };
    // On a busy machine, a reply has often come before its caller runs again.
    int calls = 20;
    for (; sleeps_of("", calls) < 10; calls *= 2) {
        BOOST_REQUIRE_LT(calls, 10'000);
    }
    BOOST_CHECK_LE(sleeps_of("busy_poll=1000000", calls), 5);
}

BOOST_AUTO_TEST_SUITE_END()
