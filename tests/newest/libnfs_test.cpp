// Stock libnfs against a server with 4 MiB blocks.

#include <sys/resource.h>

#include "tests/libnfs/mount.hpp"
#include "tests/nfsd/server_counts.hpp"

using namespace test;

// These programs also run against Linux 6.12, so this suite runs only when it is named.
BOOST_AUTO_TEST_SUITE(four_mib, *boost::unit_test::disabled())

namespace {

/// Writes and reads 4 MiB, each with one of libnfs's functions, and so many calls each way.
void check_calls_for_4_mib(Context& nfs, std::uint64_t calls) {
    const Data data = noise(4 * mib);
    nfsfh* const file = nfs.file_of({});
    const ServerCounts server;
    BOOST_CHECK_EQUAL(write_at(nfs, file, data, 0), data.size());
    Data stored(data.size());
    std::ifstream(setting("EXPORT") + nfs.scratch.back()).read(stored.data(), std::ssize(stored));
    BOOST_CHECK(stored == data);
    Data read(data.size());
    BOOST_CHECK_EQUAL(read_at(nfs, file, read, 0), data.size());
    BOOST_CHECK(read == data);
    BOOST_CHECK_EQUAL(server.writes(), calls);
    BOOST_CHECK_EQUAL(server.reads(), calls);
    BOOST_CHECK_EQUAL(server.rdma_receives(), 2 * calls);
}

/// libnfs 6 keeps to 1 MiB unless the program or its URL says otherwise.
struct LargeMount : Context {
    explicit LargeMount(const std::string& options = "", int version = 3) : Context(version) {
        parse("rsize=4194304&wsize=4194304");
        BOOST_REQUIRE_EQUAL(attach(options), 0);
        BOOST_REQUIRE_MESSAGE(mount() == 0, nfs_get_error(*this));
    }
};

}  // namespace

#ifdef LIBNFS_API_V2
BOOST_AUTO_TEST_CASE(nfsv3_moves_4_mib_in_one_call) {
    LargeMount nfs;
    check_calls_for_4_mib(nfs, 1);
}

// libnfs 6 does not ask an NFSv4 server for its limits, so nothing shows that more is safe.
BOOST_AUTO_TEST_CASE(nfsv4_does_so_with_maxpayload) {
    LargeMount unknown("", 4);
    check_calls_for_4_mib(unknown, 4);
    LargeMount raised("maxpayload=4m", 4);
    check_calls_for_4_mib(raised, 1);
}

BOOST_AUTO_TEST_CASE(a_call_is_divided_once_locked_memory_is_short) {
    LargeMount nfs;
    rlimit before{};
    BOOST_REQUIRE_EQUAL(getrlimit(RLIMIT_MEMLOCK, &before), 0);
    const rlimit small{3 * mib, before.rlim_max};
    BOOST_REQUIRE_EQUAL(setrlimit(RLIMIT_MEMLOCK, &small), 0);
    check_calls_for_4_mib(nfs, 4);
    BOOST_REQUIRE_EQUAL(setrlimit(RLIMIT_MEMLOCK, &before), 0);
    check_calls_for_4_mib(nfs, 1);
}
#else
BOOST_AUTO_TEST_CASE(an_older_libnfs_keeps_to_1_mib_by_itself) {
    LargeMount nfs;
    BOOST_CHECK_EQUAL(nfs_get_readmax(nfs), mib);
    check_calls_for_4_mib(nfs, 4);
}
#endif

BOOST_AUTO_TEST_SUITE_END()
