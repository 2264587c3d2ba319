// Attached contexts in programs that fork, become daemons, change credentials, cancel threads or
// have many contexts.

#include <sys/resource.h>

#include <atomic>
#include <deque>
#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/libnfs/mount.hpp"
#include "tests/support/child.hpp"
#include "tests/support/thread.hpp"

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

BOOST_AUTO_TEST_CASE(a_child_sends_no_change_that_its_parent_began) {
    for (const int version : versions()) {
        for (const char* options : {"", "proto=tcp"}) {
            BOOST_TEST_INFO_SCOPE(options << " in version " << version);
            Context nfs(version);
            BOOST_REQUIRE(nfs.attach(options) == 0 && nfs.mount() == 0);
            nfsfh* const file = nfs.file_of({});
            // The first WRITE is in flight. libnfs 4 has yet to write the other to its socket.
            std::vector<Transfer> old(2);
            for (Transfer& write : old) {
                BOOST_REQUIRE_EQUAL(nfs_service(nfs, POLLOUT), 0);
                BOOST_REQUIRE_EQUAL(write.write(nfs, file, "old", 0), 0);
            }
            const Data newer = noise(4);
            Later child([&] {
                return nfs_access(nfs, "/", F_OK) == 0 &&
                       has(xprtrdma_last_error(), "before fork") &&
                       std::ranges::all_of(old,
                                           [&](Transfer& each) { return nfs.finish(each) < 0; }) &&
                       write_at(nfs, file, "new", 4) == 4;
            });
            for (Transfer& write : old) {
                BOOST_CHECK_EQUAL(nfs.finish(write), 4);
            }
            BOOST_CHECK_EQUAL(write_at(nfs, file, newer, 0), 4);
            BOOST_CHECK(child.run());
            Data expected = newer;
            expected.insert(expected.end(), {'n', 'e', 'w', 0});
            BOOST_CHECK(holds(nfs, file, expected));
        }
    }
}

// In NFSv3 a truncation starts with a LOOKUP, whose callback sends the SETATTR.
BOOST_AUTO_TEST_CASE(a_child_does_not_go_on_from_its_parents_lookup_to_a_truncation) {
    for (const char* options : {"", "proto=tcp"}) {
        BOOST_TEST_INFO_SCOPE(options);
        Context nfs;
        BOOST_REQUIRE(nfs.attach(options) == 0 && nfs.mount() == 0);
        nfsfh* const file = nfs.file_of(noise(10));
        std::optional<int> result;
        const auto note = [](int status, nfs_context*, void*, void* place) {
            *static_cast<std::optional<int>*>(place) = status;
        };
        const auto finish = [&] {
            nfs.run([&] { return result.has_value(); });
            return result.value_or(1);
        };
        BOOST_REQUIRE(nfs_truncate_async(nfs, nfs.scratch.back().c_str(), 0, note, &result) == 0);
        BOOST_REQUIRE_EQUAL(nfs_service(nfs, POLLOUT), 0);
        Later child([&] { return nfs_access(nfs, "/", F_OK) == 0 && finish() < 0; });
        BOOST_CHECK_EQUAL(finish(), 0);
        const Data newer = noise(4);
        BOOST_CHECK_EQUAL(write_at(nfs, file, newer, 0), 4);
        BOOST_CHECK(child.run());
        BOOST_CHECK(holds(nfs, file, newer));
    }
}

BOOST_AUTO_TEST_CASE(a_helper_that_closes_every_descriptor_keeps_its_own_files_across_a_fork) {
    OverRdma nfs;
    BOOST_CHECK(in_child([&] {
        if (!keeps_its_files_across_a_fork()) {
            return false;
        }
        // libnfs's new sockets get the number that the inherited context still has.
        closefrom(3);
        std::deque<OverTcp> others(nfs_get_fd(nfs));
        return std::ranges::all_of(others, [](OverTcp& tcp) { return round_trip(tcp, 10); });
    }));
    BOOST_CHECK(round_trip(nfs));
}

BOOST_AUTO_TEST_CASE(a_context_that_another_thread_was_using_is_refused_in_the_child) {
    static std::atomic<int> messages;
    static std::atomic<bool> released;
    const auto block_once = [](void*, int, const char*) {
        if (messages++ == 0) {
            messages.notify_one();
            released.wait(false);
        }
    };
    // A call on a detached context is logged from the middle of its write.
    OverRdma nfs;
    xprtrdma_nfs_detach(nfs);
    xprtrdma_set_log(XPRTRDMA_LOG_ERROR, block_once, nullptr);
    std::jthread calling([&] { nfs_access(nfs, "/", F_OK); });
    messages.wait(0);
    BOOST_CHECK(in_child([&] {
        alarm(60);
        nfs_service(nfs, POLLIN);
        const bool refused = has(xprtrdma_last_error(), "during fork");
        OverRdma own;
        return refused && round_trip(own);
    }));
    released = true;
    released.notify_one();
    calling.join();
    xprtrdma_set_log(0, nullptr, nullptr);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(cancelling)

BOOST_AUTO_TEST_CASE(a_thread_that_ends_in_a_synchronous_call_takes_back_what_was_lent) {
    OverTcp owner;
    Data room = noise(300001);
    owner.file_of(room);
    // In a child, since libnfs cannot safely go on with a context whose call has lost its stack.
    BOOST_CHECK(in_child([&] {
        OverRdma& nfs = *new OverRdma;
        Transfer read;
        const bool lent = read.read(nfs, nfs.open(owner.scratch.front(), O_RDONLY), room, 0) == 0 &&
                          !is_cancellation_point([&] { nfs_service(nfs, POLLOUT); }) &&
                          nfs.status().in_flight == 1;
        return lent && is_cancellation_point([&] { nfs_access(nfs, "/", F_OK); }) &&
               nfs.counter("cancels") == 1 && nfs.status().in_flight == 0;
    }));
}

BOOST_AUTO_TEST_CASE(a_context_on_tcp_is_cancelled_in_its_system_calls_as_ever) {
    const OverRdma hooked;
    OverTcp nfs;
    BOOST_CHECK(is_cancellation_point([&] { nfs_service(nfs, POLLIN); }));
}

BOOST_AUTO_TEST_SUITE_END()

// libnfs 4 itself resends them in the order of a hash table, and then loses a call if they time out
// in another. The build of libnfs 5 here has a service thread, and libnfs 6 has no such fault.
BOOST_AUTO_TEST_CASE(calls_are_resent_in_the_order_in_which_they_were_made,
                     *boost::unit_test::enable_if<!speaks_nfs4>()) {
    OverRdma nfs("slots=1");
    nfsfh* const file = nfs.file_of(noise(100));
    BOOST_CHECK(in_child([&] {
        std::vector<int> order;
        std::deque<std::function<void()>> calls;
        for (int call = 0; call < 8; ++call) {
            const auto run = [](int, nfs_context*, void*, void* note) {
                (*static_cast<std::function<void()>*>(note))();
            };
            nfs_fstat64_async(nfs, file, run,
                              &calls.emplace_back([&, call] { order.push_back(call); }));
        }
        // A child loses the calls that its parent has in flight.
        return nfs_service(nfs, POLLOUT) == 0 && in_child([&] {
                   nfs.run([&] { return order.size() == calls.size(); });
                   return std::ranges::is_sorted(order);
               });
    }));
}

// Destroying an AIO context takes the kernel some 30 ms.
BOOST_AUTO_TEST_CASE(later_contexts_reuse_the_aio_contexts_of_destroyed_ones) {
    const auto aio_contexts = [] {
        std::ifstream maps("/proc/self/maps");
        int count = 0;
        for (std::string line; std::getline(maps, line);) {
            count += has(line.c_str(), "[aio]") ? 1 : 0;
        }
        return count;
    };
    std::deque<OverRdma> contexts(3);
    const int most = aio_contexts();
    contexts.clear();
    BOOST_CHECK_EQUAL(aio_contexts(), most);
    contexts.resize(3);
    BOOST_CHECK_EQUAL(aio_contexts(), most);
    BOOST_CHECK(round_trip(contexts.back()));
}

// These need root, and a device that locks memory.
BOOST_AUTO_TEST_SUITE(as_root, *boost::unit_test::disabled())

BOOST_AUTO_TEST_CASE(a_mount_outlives_a_change_of_credentials) {
    BOOST_CHECK(in_child([] {
        OverRdma nfs;
        return round_trip(nfs) && change_credentials() && round_trip(nfs);
    }));
}

BOOST_AUTO_TEST_CASE(each_further_context_takes_six_descriptors_and_its_figures_none) {
    const auto descriptors = [] {
        return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
    };
    const OverRdma first("publish");
    const auto before = descriptors();
    OverRdma second("publish");
    OverRdma third("publish");
    BOOST_CHECK(round_trip(second) && round_trip(third));
    BOOST_CHECK_EQUAL(descriptors() - before, 2 * 6);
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
