// What a context's memory comes to during and after a burst of calls.

#include <malloc.h>
#include <sys/resource.h>

#include <fstream>

#include "tests/libnfs/mount.hpp"
#include "tests/support/child.hpp"

using namespace test;

namespace {

/// The heap that is in use, and every other mapping. The heap's free space is malloc's affair.
std::size_t memory_in_use() {
    std::size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    BOOST_REQUIRE_GT(pages, 0);
    return pages * getpagesize() - mallinfo2().fordblks;
}

/// Starts `count` READs at once, and returns the most memory that was in use before they finished.
std::size_t peak_of_reads(Context& nfs, nfsfh* file, std::size_t count, const Data& expected,
                          Data& room) {
    std::vector<Transfer> reads(count);
    for (Transfer& read : reads) {
        BOOST_REQUIRE_EQUAL(read.read(nfs, file, room, 0), 0);
    }
    std::size_t peak = 0;
    for (Transfer& read : reads) {
        nfs.run([&] {
            peak = std::max(peak, memory_in_use());
            return read.done;
        });
        BOOST_REQUIRE_EQUAL(read.result, expected.size());
    }
    BOOST_CHECK(std::equal(expected.begin(), expected.end(), room.begin()));
    return peak;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(memory)

// The file is short, because a READ's buffer depends only on the length that it asks for.
BOOST_AUTO_TEST_CASE(a_burst_of_reads_takes_bounded_memory_and_gives_it_back) {
    OverRdma nfs;
    const Data data = noise(4096);
    nfsfh* const file = nfs.file_of(data);
    Data large(mib);
    Data small(data.size());
    const std::size_t before = memory_in_use();

    // Up to 8 MiB in each case is for libnfs's own calls and for the transport.
    BOOST_CHECK_LT(peak_of_reads(nfs, file, 500, data, small), before + (2 + 8) * mib);
    BOOST_CHECK_LT(peak_of_reads(nfs, file, 200, data, large), before + (32 + 8) * mib);
    BOOST_CHECK_LT(memory_in_use(), before + (4 + 8) * mib);
}

BOOST_AUTO_TEST_CASE(the_copies_of_a_burst_of_writes_are_given_back) {
    OverRdma nfs;
    nfsfh* const file = nfs.file_of({});
    const Data data = noise(mib / 2);
    std::vector<Transfer> writes(12);
    const std::size_t before = memory_in_use();
    for (Transfer& write : writes) {
        BOOST_REQUIRE_EQUAL(write.write(nfs, file, data, 0), 0);
    }
    for (Transfer& write : writes) {
        BOOST_CHECK_EQUAL(nfs.finish(write), data.size());
    }
    BOOST_CHECK_LT(memory_in_use(), before + 3 * mib);
}

BOOST_AUTO_TEST_CASE(under_a_limit_on_locked_memory_an_idle_context_pins_no_read_buffer) {
    OverTcp owner;
    const Data data = noise(4096);
    owner.file_of(data);
    BOOST_CHECK(in_child([&] {
        rlimit limit{};
        getrlimit(RLIMIT_MEMLOCK, &limit);
        limit.rlim_cur = std::min<rlim_t>(8 * mib, limit.rlim_max);
        // Root has CAP_IPC_LOCK, and so no limit.
        if (setrlimit(RLIMIT_MEMLOCK, &limit) != 0 || (getuid() == 0 && setuid(65534) != 0)) {
            return false;
        }
        OverRdma nfs;
        nfsfh* const file = nfs.open(owner.scratch.front(), O_RDONLY);
        Data room(mib);
        const std::uint64_t before = nfs.counter("pinned_bytes");
        peak_of_reads(nfs, file, 4, data, room);
        return nfs.counter("pinned_bytes") < before + mib;
    }));
}

BOOST_AUTO_TEST_SUITE_END()
