// Attached contexts in programs that fork, become daemons, change credentials or have many threads.

#include <sys/resource.h>

#include <atomic>
#include <deque>
#include <thread>

#include "tests/libnfs/mount.hpp"
#include "tests/support/child.hpp"

using namespace test;

BOOST_AUTO_TEST_SUITE(forking)

BOOST_AUTO_TEST_CASE(a_child_uses_its_parents_mount_and_leaves_its_connection_alone) {
    for (const int version : versions()) {
        OverRdma nfs("", version);
        const Data data = noise(mib + 1);
        nfsfh* const file = nfs.file_of(data);
        BOOST_REQUIRE(holds(nfs, file, data));
        BOOST_CHECK(in_child([&] {
            return holds(nfs, file, data) && in_child([&] { return holds(nfs, file, data); }) &&
                   nfs.counter("placed_bytes") / mib == 1;
        }));
        BOOST_CHECK(holds(nfs, file, data));
        BOOST_CHECK_EQUAL(nfs.counter("connects"), 1);
    }
}

BOOST_AUTO_TEST_CASE(a_child_mounts_anew_and_destroys_the_inherited_context) {
    OverRdma parent;
    BOOST_CHECK(in_child([&] {
        parent.destroy(false);
        OverRdma own;
        return round_trip(own);
    }));
    BOOST_CHECK(round_trip(parent));
    BOOST_CHECK_EQUAL(parent.counter("connects"), 1);
}

// With one XID between them, the server would answer the second from its reply cache.
BOOST_AUTO_TEST_CASE(the_same_call_from_parent_and_child_runs_twice) {
    OverRdma nfs;
    const std::string name = fresh_name();
    BOOST_CHECK(in_child([&] { return nfs_mkdir(nfs, name.c_str()) == 0; }));
    BOOST_CHECK_EQUAL(nfs_mkdir(nfs, name.c_str()), -EEXIST);
    BOOST_CHECK_EQUAL(nfs_rmdir(nfs, name.c_str()), 0);
}

BOOST_AUTO_TEST_CASE(a_daemon_finishes_the_read_that_its_parent_began) {
    BOOST_CHECK(in_daemon([] {
        OverRdma nfs;
        const Data data = noise(300001);
        nfsfh* const file = nfs.file_of(data);
        Data room(data.size());
        Transfer read;
        if (read.read(nfs, file, room, 0) != 0 || nfs_service(nfs, POLLOUT) != 0) {
            return false;
        }
        become_daemon();
        return nfs.finish(read) == static_cast<int>(data.size()) && room == data && round_trip(nfs);
    }));
}

BOOST_AUTO_TEST_SUITE_END()

// These need root, and a device that locks memory.
BOOST_AUTO_TEST_SUITE(as_root, *boost::unit_test::disabled())

BOOST_AUTO_TEST_CASE(a_mount_outlives_a_change_of_credentials) {
    BOOST_CHECK(in_child([] {
        OverRdma nfs;
        return round_trip(nfs) && change_credentials() && round_trip(nfs);
    }));
}

BOOST_AUTO_TEST_CASE(under_8_mib_of_locked_memory_64_contexts_all_read) {
    OverTcp owner;
    const Data data = noise(mib);
    owner.file_of(data);
    BOOST_CHECK(in_child([&] {
        const rlimit limit{8 * mib, 8 * mib};
        if (setrlimit(RLIMIT_MEMLOCK, &limit) != 0 || setuid(65534) != 0) {
            return false;
        }
        std::deque<OverRdma> contexts(64);
        std::atomic<int> right = 0;
        {
            std::vector<std::jthread> threads;
            for (OverRdma& nfs : contexts) {
                nfsfh* const file = nfs.open(owner.scratch.front(), O_RDONLY);
                threads.emplace_back([&, file] {
                    for (int i = 0; i < 2; ++i) {
                        right += holds(nfs, file, data) ? 1 : 0;
                    }
                });
            }
        }
        return right == 128 && std::ranges::all_of(contexts, [](const OverRdma& nfs) {
                   return nfs.counter("connects") == 1 && nfs.counter("failed_calls") == 0;
               });
    }));
}

BOOST_AUTO_TEST_SUITE_END()
