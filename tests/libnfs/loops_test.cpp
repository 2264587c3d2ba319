// Event loops that register the context's descriptor once, and call libnfs only when it is ready.

#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/select.h>

#include "base/descriptor.hpp"
#include "tests/libnfs/mount.hpp"
#include "tests/support/child.hpp"

using namespace test;

namespace {

enum class Loop { poll, select, level_triggered, edge_triggered };

/// No wait here has a time limit of less than a minute, so a lost wake-up fails the test.
class Looping {
public:
    Looping(Context& nfs, Loop loop) : nfs_(nfs), loop_(loop) {
        epoll_event event{loop == Loop::edge_triggered ? EPOLLIN | EPOLLOUT | EPOLLET : EPOLLIN,
                          {}};
        BOOST_REQUIRE_EQUAL(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd_, &event), 0);
    }

    void finish(const Transfer& transfer) {
        for (int turns = 0; !transfer.done; ++turns) {
            BOOST_REQUIRE_LT(turns, 1000);
            if ((nfs_which_events(nfs_) & POLLOUT) != 0) {
                BOOST_REQUIRE_EQUAL(nfs_service(nfs_, POLLOUT), 0);
            } else if (wait()) {
                BOOST_REQUIRE_EQUAL(nfs_service(nfs_, POLLIN), 0);
            }
        }
    }

private:
    /// Returns whether the descriptor is readable.
    bool wait() {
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
        return (event.events & EPOLLIN) != 0;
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
         {Loop::poll, Loop::select, Loop::level_triggered, Loop::edge_triggered}) {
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

// Without spinning, a wait ends only when the transport's descriptor is readable.
BOOST_AUTO_TEST_CASE(with_busy_poll_a_synchronous_call_does_not_sleep) {
    const auto sleeps_of = [](const char* options) {
        OverRdma context(options);
        rusage before{};
        rusage after{};
        getrusage(RUSAGE_THREAD, &before);
        for (int call = 0; call < 20; ++call) {
            BOOST_REQUIRE_EQUAL(nfs_access(context, "/", F_OK), 0);
        }
        getrusage(RUSAGE_THREAD, &after);
        return after.ru_nvcsw - before.ru_nvcsw;
    };
    BOOST_CHECK_GE(sleeps_of(""), 10);
    BOOST_CHECK_LE(sleeps_of("busy_poll=1000000"), 5);
}

BOOST_AUTO_TEST_SUITE_END()
