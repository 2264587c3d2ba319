// Stock libnfs against NFS-Ganesha, whose inline threshold is 1 KiB and whose XDR pads are wrong.

#include <filesystem>
#include <fstream>
#include <set>

#include "tests/libnfs/mount.hpp"

using namespace test;

// These programs also run against Linux's server, so this suite runs only when it is named.
BOOST_AUTO_TEST_SUITE(ganesha, *boost::unit_test::disabled())

namespace {

std::vector<int> nfs_versions() {
    return libnfs6 ? std::vector{3, 4} : std::vector{3};
}

void ganeshactl(const std::string& command) {
    const std::string line = "'" XPRTRDMA_SOURCE_DIR "/tests/ganesha/ganeshactl' " + command;
    BOOST_REQUIRE_EQUAL(std::system(line.c_str()), 0);
}

/// The file as it is on the server's disk, which is this machine's.
Data on_disk(const std::string& name) {
    const std::string path = setting("EXPORT") + name;
    Data whole(std::filesystem::file_size(path));
    std::ifstream(path).read(whole.data(), static_cast<std::streamsize>(whole.size()));
    return whole;
}

/// Writes and reads back files of the four lengths from `first` on.
void copy_four_lengths(Context& nfs, std::size_t first) {
    for (std::size_t length = first; length < first + 4; ++length) {
        BOOST_TEST_CONTEXT("length " << length) {
            const Data data = noise(length);
            nfsfh* const file = nfs.file_of(data);
            BOOST_REQUIRE(on_disk(nfs.scratch.back()) == data);
            BOOST_REQUIRE(holds(nfs, file, data));
        }
    }
}

}  // namespace

BOOST_AUTO_TEST_CASE(every_length_modulo_4_travels_inline) {
    for (const int version : nfs_versions()) {
        BOOST_TEST_CONTEXT("NFSv" << version) {
            OverRdma nfs("", version);
            BOOST_CHECK_EQUAL(nfs.status().reply_threshold, 1024U);
            copy_four_lengths(nfs, 1);
            copy_four_lengths(nfs, 101);
            BOOST_CHECK_EQUAL(nfs.counter("read_chunks"), 0U);
            BOOST_CHECK_EQUAL(nfs.counter("write_chunks"), 0U);
            BOOST_CHECK_EQUAL(nfs.counter("reconnects"), 0U);
        }
    }
}

BOOST_AUTO_TEST_CASE(every_length_modulo_4_travels_in_chunks) {
    for (const int version : nfs_versions()) {
        BOOST_TEST_CONTEXT("NFSv" << version) {
            OverRdma nfs("", version);
            // Below frwr_copy, above it, and more than one call can move.
            for (const std::size_t first : {70001UL, 300001UL, mib + 5001}) {
                copy_four_lengths(nfs, first);
            }
            BOOST_CHECK_GE(nfs.counter("read_chunks"), 16U);
            BOOST_CHECK_GE(nfs.counter("write_chunks"), 16U);
            BOOST_CHECK_EQUAL(nfs.counter("reconnects"), 0U);
        }
    }
}

BOOST_AUTO_TEST_CASE(a_directory_of_2000_entries_is_listed_whole) {
    const std::string folder = fresh_name();
    const std::filesystem::path path = setting("EXPORT") + folder;
    std::filesystem::create_directory(path);
    std::multiset<std::string> expected;
    for (std::size_t i = 0; i < 2000; ++i) {
        std::ofstream(path / *expected.insert(std::to_string(i) + std::string(i % 9, 'x'))).close();
    }
    for (const int version : nfs_versions()) {
        BOOST_TEST_CONTEXT("NFSv" << version) {
            OverRdma nfs("", version);
            const std::uint64_t before = nfs.counter("long_replies");
            nfsdir* listing = nullptr;
            BOOST_REQUIRE_MESSAGE(nfs_opendir(nfs, folder.c_str(), &listing) == 0,
                                  nfs_get_error(nfs));
            std::multiset<std::string> listed;
            while (const nfsdirent* entry = nfs_readdir(nfs, listing)) {
                listed.insert(entry->name);
            }
            nfs_closedir(nfs, listing);
            listed.erase(".");
            listed.erase("..");
            BOOST_CHECK(listed == expected);
            BOOST_CHECK_GT(nfs.counter("long_replies"), before);
        }
    }
    std::filesystem::remove_all(path);
}

BOOST_AUTO_TEST_CASE(nfsv3_transfers_in_flight_survive_a_restart) {
    OverRdma nfs;
    const Data stored = noise(300003);
    const Data fresh = noise(300001);
    nfsfh* const source = nfs.file_of(stored);
    nfsfh* const destination = nfs.file_of({});
    Data buffer(stored.size());
    Transfer read;
    Transfer write;

    ganeshactl("pause");
    BOOST_REQUIRE_EQUAL(read.read(nfs, source, buffer, 0), 0);
    BOOST_REQUIRE_EQUAL(write.write(nfs, destination, fresh, 0), 0);
    nfs.run([&] { return nfs.status().in_flight == 2; });
    BOOST_REQUIRE_EQUAL(nfs.status().in_flight, 2U);
    ganeshactl("restart");

    BOOST_CHECK_EQUAL(nfs.finish(read), static_cast<int>(stored.size()));
    BOOST_CHECK_EQUAL(nfs.finish(write), static_cast<int>(fresh.size()));
    BOOST_CHECK(buffer == stored);
    BOOST_CHECK(on_disk(nfs.scratch.back()) == fresh);
    BOOST_CHECK_EQUAL(nfs.counter("reconnects"), 1U);
}

#ifdef LIBNFS_API_V2
// libnfs does not reclaim its NFSv4 state after a restart, so this uses a call that needs none.
BOOST_AUTO_TEST_CASE(an_nfsv4_call_in_flight_survives_a_restart) {
    const std::string name = fresh_name();
    std::ofstream(setting("EXPORT") + name) << "seven b";
    OverRdma nfs("", 4);
    nfs.scratch.push_back(name);

    ganeshactl("pause");
    Transfer lookup{false};
    BOOST_REQUIRE_EQUAL(nfs_stat64_async(nfs, name.c_str(), Transfer::finish, &lookup), 0);
    nfs.run([&] { return nfs.status().in_flight == 1; });
    BOOST_REQUIRE_EQUAL(nfs.status().in_flight, 1U);
    ganeshactl("restart");

    BOOST_CHECK_EQUAL(nfs.finish(lookup), 0);
    nfs_stat_64 status{};
    BOOST_REQUIRE_MESSAGE(nfs_stat64(nfs, name.c_str(), &status) == 0, nfs_get_error(nfs));
    BOOST_CHECK_EQUAL(status.nfs_size, 7U);
    BOOST_CHECK_EQUAL(nfs.counter("reconnects"), 1U);
}
#endif

BOOST_AUTO_TEST_SUITE_END()
