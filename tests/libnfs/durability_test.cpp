// What a program has been told is written, when the server loses its page cache.

#include <deque>

#include "tests/libnfs/mount.hpp"

using namespace test;

namespace {

/// A context with one file on the lab's disk, which it has written and not yet flushed.
struct Writer : Context {
    Writer(const std::string& options, int version)
        : Context(version), name(options + " in version " + std::to_string(version)) {
        BOOST_REQUIRE_EQUAL(attach(options), 0);
        BOOST_REQUIRE_MESSAGE(mount("/disk") == 0, nfs_get_error(*this));
        BOOST_REQUIRE_EQUAL(nfs_open2(*this, path.c_str(), O_RDWR | O_CREAT, 0644, &file), 0);
    }
    void write(std::size_t from, std::size_t to) {
        BOOST_REQUIRE_EQUAL(write_at(*this, file, std::span(data).subspan(from, to - from), from),
                            to - from);
    }

    const std::string name;
    const std::string path = fresh_name();
    const Data data = noise(300001);
    nfsfh* file = nullptr;
};

/// One for each NFS version, on RDMA and on TCP. libnfs 5 cannot reconnect over TCP in NFSv4.
void add_writers(std::deque<Writer>& writers, const std::string& options) {
    for (const int version : versions()) {
        writers.emplace_back(options, version);
        writers.emplace_back(options + ",maxpayload=64k", version);
        if (version == 3 || libnfs6) {
            writers.emplace_back(options + ",proto=tcp", version);
        }
    }
}

}  // namespace

// One case for both options, because a power cut costs seconds.
BOOST_AUTO_TEST_CASE(a_power_cut_loses_nothing_by_default_and_fails_the_flush_under_async) {
    labctl("disk-up");
    std::deque<Writer> stable;
    std::deque<Writer> unstable;
    std::deque<Writer> flushed;
    add_writers(stable, "");
    add_writers(unstable, "async");
    add_writers(flushed, "async");
    // The unstable ones come last, since ext4 may write them out with another file's flush.
    for (std::deque<Writer>* group : {&flushed, &stable, &unstable}) {
        for (Writer& writer : *group) {
            writer.write(0, writer.data.size());
            BOOST_REQUIRE(group != &flushed || nfs_fsync(writer, writer.file) == 0);
        }
    }
    labctl("power-cut");
    labctl("nfsd-start");

    OverTcp reader("/disk");
    const auto is_intact = [&](const Writer& writer) {
        reader.scratch.push_back(writer.path);
        return holds(reader, reader.open(writer.path, O_RDONLY), writer.data);
    };
    for (std::deque<Writer>* group : {&stable, &flushed}) {
        for (Writer& writer : *group) {
            BOOST_CHECK_MESSAGE(nfs_fsync(writer, writer.file) == 0, writer.name);
            BOOST_CHECK_MESSAGE(is_intact(writer), writer.name);
        }
    }
    for (Writer& writer : unstable) {
        BOOST_TEST_INFO_SCOPE(writer.name);
        // This also shows that the fault is real, and that async left the WRITEs unstable.
        BOOST_CHECK(!is_intact(writer));
        for (int tries = 0; tries < 2; ++tries) {
            BOOST_CHECK_EQUAL(nfs_fsync(writer, writer.file), -EIO);
            BOOST_CHECK_MESSAGE(has(xprtrdma_last_error(), "may have lost 300001 bytes"),
                                xprtrdma_last_error());
        }
    }
    // NFSv4's opens are gone with the restart, so only NFSv3 can go on. Those three come first.
    BOOST_CHECK_EQUAL(nfs_close(unstable[1], unstable[1].file), -EIO);
    for (Writer* writer : {&unstable[0], &unstable[2]}) {
        writer->write(0, 100000);
        BOOST_CHECK_EQUAL(nfs_fsync(*writer, writer->file), -EIO);
        writer->write(100000, writer->data.size());
        BOOST_CHECK_EQUAL(nfs_close(*writer, writer->file), 0);
        BOOST_CHECK(is_intact(*writer));
    }
}
