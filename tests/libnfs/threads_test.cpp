// libnfs's service thread, which receives the replies to calls that other threads make.

#include <atomic>
#include <thread>

#include "tests/libnfs/mount.hpp"
#include "tests/support/child.hpp"

using namespace test;

BOOST_AUTO_TEST_SUITE(service_thread)

BOOST_AUTO_TEST_CASE(four_threads_share_one_context) {
    constexpr std::size_t size = 300001;
    constexpr int rounds = 3;
    for (const int version : versions()) {
        OverRdma nfs("nconnect=2", version);
        std::vector<std::pair<nfsfh*, Data>> files(4);
        for (auto& [file, data] : files) {
            file = nfs.file_of({});
            data = noise(size);
        }
        // Not every build has these, so they are not linked.
        const auto start = optional_function<int(nfs_context*)>("nfs_mt_service_thread_start");
        const auto stop = optional_function<void(nfs_context*)>("nfs_mt_service_thread_stop");
        BOOST_REQUIRE_MESSAGE(start != nullptr, "this libnfs has no service thread");
        BOOST_REQUIRE_EQUAL(start(nfs), 0);
        std::atomic<int> right = 0;
        std::vector<std::jthread> threads;
        threads.reserve(files.size());
        for (const auto& each : files) {
            threads.emplace_back([&] {
                const auto& [file, data] = each;
                for (int round = 0; round < rounds; ++round) {
                    Data read(size);
                    const bool whole = write_at(nfs, file, data, 0) == int{size} &&
                                       read_at(nfs, file, read, 0) == int{size};
                    right += whole && read == data ? 1 : 0;
                }
            });
        }
        threads.clear();
        stop(nfs);
        const std::size_t moved = files.size() * rounds * size;
        BOOST_CHECK_EQUAL(right, files.size() * rounds);
        BOOST_CHECK_EQUAL(nfs.counter("placed_bytes"), moved);
        if (setting("HINTS") == "no") {
            BOOST_CHECK_GE(nfs.counter("copied_bytes"), 2 * moved);
        } else {
            BOOST_CHECK_LT(nfs.counter("copied_bytes"), moved / 50);
        }
    }
}

// That thread often holds libnfs's mutex, which a child then finds locked for good.
BOOST_AUTO_TEST_CASE(every_child_returns_from_fork) {
    OverRdma nfs;
    BOOST_REQUIRE_EQUAL(optional_function<int(nfs_context*)>("nfs_mt_service_thread_start")(nfs),
                        0);
    {
        const std::jthread calling([&](const std::stop_token& stop) {
            for (int calls = 0; calls < 100'000 && !stop.stop_requested(); ++calls) {
                nfs_access(nfs, "/", F_OK);
            }
        });
        for (int children = 0; children < 100; ++children) {
            BOOST_CHECK(in_child([] { return true; }));
        }
    }
    optional_function<void(nfs_context*)>("nfs_mt_service_thread_stop")(nfs);
}

BOOST_AUTO_TEST_SUITE_END()
