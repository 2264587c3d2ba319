// READs and WRITEs that are longer than one call can carry.

#include "tests/libnfs/mount.hpp"

using namespace test;

BOOST_AUTO_TEST_SUITE(lengths)

BOOST_AUTO_TEST_CASE(a_call_beyond_maxpayload_is_carried_whole) {
    OverTcp tcp;
    for (const int version : versions()) {
        for (const char* options :
             {"maxpayload=256k", "maxpayload=4k", "rsize=65536,wsize=65536"}) {
            BOOST_TEST_INFO_SCOPE(options << " in version " << version);
            OverRdma nfs(options, version);
            const std::size_t most = has(options, "256k") ? 262144
                                     : has(options, "4k") ? 4096
                                                          : 65536;
            const Data data = noise(3 * most + 1);
            nfsfh* const file = nfs.file_of({});
            std::uint64_t calls = nfs.counter("calls");
            BOOST_CHECK_EQUAL(write_at(nfs, file, data, 0), data.size());
            BOOST_CHECK_EQUAL(nfs.counter("calls") - calls, 4);
            BOOST_CHECK(holds(tcp, tcp.open(nfs.scratch.back(), O_RDONLY), data));

            // The file ends within the last piece, at the edge of one, and beyond the READ.
            for (const std::size_t from : {0, 1, 2}) {
                Data read(from < 2 ? 4 * most : 2 * most + 3, 'x');
                Data expected(data.begin() + static_cast<long>(from), data.end());
                const std::size_t length = std::min(expected.size(), read.size());
                calls = nfs.counter("calls");
                BOOST_CHECK_EQUAL(read_at(nfs, file, read, from), length);
                BOOST_CHECK_GE(nfs.counter("calls") - calls, 3);
                BOOST_CHECK(std::equal(read.data(), read.data() + length, expected.begin()));
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(the_limits_that_libnfs_reports_are_those_of_tcp_and_can_be_used) {
    OverTcp tcp;
    OverRdma nfs("maxpayload=64k");
    BOOST_CHECK_EQUAL(nfs_get_readmax(nfs), nfs_get_readmax(tcp));
    BOOST_CHECK_EQUAL(nfs_get_writemax(nfs), nfs_get_writemax(tcp));
    const Data data = noise(nfs_get_writemax(nfs));
    nfsfh* const file = nfs.file_of({});
    BOOST_CHECK_EQUAL(write_at(nfs, file, data, 0), data.size());
    Data read(data.size());
    BOOST_CHECK_EQUAL(read_at(nfs, file, read, 0), data.size());
    BOOST_CHECK(read == data);
}

// libnfs 6 takes no reply of 8 MiB, and libnfs 5 without hints none of over 1 MiB.
BOOST_AUTO_TEST_CASE(an_nfs4_read_is_whole_or_fails_and_is_never_short) {
    if (!speaks_nfs4) {
        BOOST_TEST_MESSAGE("skipped: this libnfs cannot write in NFSv4");
        return;
    }
    OverRdma nfs("", 4);
    const Data data = noise(2 * mib + 1);
    nfsfh* const file = nfs.file_of(data);
    const bool hints = setting("HINTS") != "no";
    Data read(9 * mib);
    if (hints) {
        BOOST_CHECK_EQUAL(read_at(nfs, file, read, 0), data.size());
        BOOST_CHECK(std::equal(data.begin(), data.end(), read.begin()));
    }
    if (libnfs6 || !hints) {
        BOOST_REQUIRE_EQUAL(nfs_ftruncate(nfs, file, read.size()), 0);
        BOOST_CHECK_EQUAL(read_at(nfs, file, read, 0), -EIO);
        BOOST_CHECK_MESSAGE(has(xprtrdma_last_error(), "ask for less"), xprtrdma_last_error());
    }
}

BOOST_AUTO_TEST_SUITE_END()
