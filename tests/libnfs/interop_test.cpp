// Attached contexts against Linux's server, when nothing goes wrong or the user does.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <filesystem>
#include <mutex>
#include <sstream>
#include <thread>

#include "rpc/libnfs/abi.hpp"
#include "tests/libnfs/mount.hpp"
#include "tests/support/child.hpp"

// This needs the headers that mount.hpp includes.
#include <nfsc/libnfs-raw-nfs4.h>

using namespace test;

namespace {

namespace ours = xprtrdma::libnfs;
static_assert(offsetof(ours::Read3Result, data.length) ==
              offsetof(READ3res, READ3res_u.resok.data.data_len));
static_assert(offsetof(ours::Read3Result, data.data) ==
              offsetof(READ3res, READ3res_u.resok.data.data_val));
#ifndef LIBNFS_API_V2
static_assert(offsetof(ours::CompoundResult, count) ==
              offsetof(COMPOUND4res, resarray.resarray_len));
static_assert(offsetof(ours::CompoundResult, operations) ==
              offsetof(COMPOUND4res, resarray.resarray_val));
static_assert(sizeof(ours::OperationResult) == sizeof(nfs_resop4));
static_assert(offsetof(ours::OperationResult, read_data) ==
              offsetof(nfs_resop4, nfs_resop4_u.opread.READ4res_u.resok4.data));
#endif

std::ptrdiff_t entries(const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
}

/// A call of libnfs's raw interface, whose result `describe` turns into words.
template <typename Result>
struct Raw {
    std::string (*describe)(const Result*);
    std::string text{};

    static void finish(rpc_context* /*rpc*/, int status, void* result, void* context) {
        auto& raw = *static_cast<Raw*>(context);
        raw.text =
            status == RPC_STATUS_SUCCESS ? raw.describe(static_cast<Result*>(result)) : "failed";
    }
    std::string wait(Context& nfs) {
        nfs.run([&] { return !text.empty(); });
        return text;
    }
};

/// The four procedures that no ordinary call of libnfs's makes or shows.
std::string raw_procedures(Context& nfs, nfsfh* folder) {
    Raw<void> null{[](const void*) { return std::string("null"); }};
    START(null, nfs.rpc(), null.finish, &null);
    Raw<PATHCONF3res> pathconf{[](const PATHCONF3res* result) {
        return " name_max=" + std::to_string(result->PATHCONF3res_u.resok.name_max);
    }};
    PATHCONF3args object{handle_of(folder)};
    START(pathconf, nfs.rpc(), pathconf.finish, &object, &pathconf);
    Raw<FSINFO3res> fsinfo{[](const FSINFO3res* result) {
        const FSINFO3resok& info = result->FSINFO3res_u.resok;
        return " rtmax=" + std::to_string(info.rtmax) + " size=" + std::to_string(info.maxfilesize);
    }};
    FSINFO3args root{handle_of(folder)};
    START(fsinfo, nfs.rpc(), fsinfo.finish, &root, &fsinfo);
    Raw<READDIR3res> readdir{[](const READDIR3res* result) {
        std::string names = " entries";
        for (entry3* at = result->READDIR3res_u.resok.reply.entries; at != nullptr;
             at = at->nextentry) {
            names.append(" ").append(at->name);
        }
        return names;
    }};
    READDIR3args listing{handle_of(folder), 0, {}, 65536};
    START(readdir, nfs.rpc(), readdir.finish, &listing, &readdir);
    return null.wait(nfs) + pathconf.wait(nfs) + fsinfo.wait(nfs) + readdir.wait(nfs);
}

/// Makes every call in a new folder, and says what came of each.
std::string transcript(Context& nfs) {
    std::ostringstream out;
    const std::string folder = fresh_name();
    const std::string target(3000, 't');
    BOOST_REQUIRE_EQUAL(nfs_mkdir(nfs, folder.c_str()), 0);
    nfsfh* const opened = nfs.open(folder, O_RDONLY);
    BOOST_REQUIRE_EQUAL(nfs_chdir(nfs, folder.c_str()), 0);
    nfsfh* const file = nfs.open("file");
    Data text(5000, 'a');
    out << "write=" << write_at(nfs, file, text, 3) << " commit=" << nfs_fsync(nfs, file)
        << " truncate=" << nfs_truncate(nfs, "file", 4999)
        << " chmod=" << nfs_chmod(nfs, "file", 0604) << " read=" << read_at(nfs, file, text, 0)
        << ',' << std::count(text.begin(), text.end(), 0) << " access=" << nfs_access2(nfs, "file")
        << " link=" << nfs_link(nfs, "file", "twin")
        << " rename=" << nfs_rename(nfs, "twin", "moved")
        << " mknod=" << nfs_mknod(nfs, "pipe", S_IFIFO | 0600, 0)
        << " symlink=" << nfs_symlink(nfs, target.c_str(), "soft");
    out << " readlink=" << nfs_readlink(nfs, "soft", text.data(), 5000) << ','
        << (text.data() == target);
    nfs_stat_64 status{};
    out << " lookup=" << nfs_stat64(nfs, "absent", &status)
        << " getattr=" << nfs_stat64(nfs, "moved", &status) << ',' << status.nfs_size << ','
        << status.nfs_nlink << ',' << status.nfs_mode;
    nfs_statvfs_64 space{};
    out << " fsstat=" << nfs_statvfs64(nfs, "file", &space) << ',' << space.f_blocks << ' '
        << raw_procedures(nfs, opened);
    nfsdir* listing = nullptr;
    BOOST_REQUIRE_EQUAL(nfs_opendir(nfs, folder.c_str(), &listing), 0);
    while (const nfsdirent* entry = nfs_readdir(nfs, listing)) {
        out << ' ' << entry->name << ':' << entry->type;
    }
    nfs_closedir(nfs, listing);
    for (const char* name : {"file", "moved", "pipe", "soft", "absent"}) {
        out << " remove=" << nfs_unlink(nfs, name);
    }
    BOOST_REQUIRE_EQUAL(nfs_chdir(nfs, "/"), 0);
    out << " rmdir=" << nfs_rmdir(nfs, folder.c_str());
    return out.str();
}

}  // namespace

BOOST_AUTO_TEST_SUITE(interop)

// This comes first, because librdmacm gives a child the devices that its parent has opened.
BOOST_AUTO_TEST_CASE(a_child_mounts_a_context_that_its_parent_attached) {
    Context nfs;
    BOOST_REQUIRE_EQUAL(nfs.attach(), 0);
    BOOST_CHECK(in_child([&] {
        const bool worked = nfs.mount() == 0 && round_trip(nfs) && nfs.counter("calls") > 0;
        nfs.destroy();
        return worked;
    }));
}

BOOST_AUTO_TEST_CASE(odd_sizes_arrive_exactly_and_a_short_read_writes_no_further) {
    OverTcp tcp;
    for (const int version : versions()) {
        OverRdma nfs("", version);
        for (const std::size_t size : std::vector<std::size_t>{1, 899, 4097, 70003, mib - 1}) {
            const Data data = noise(size);
            nfsfh* const file = nfs.file_of(data);
            BOOST_CHECK(holds(tcp, tcp.open(nfs.scratch.back(), O_RDONLY), data));
            Data read(size + 64, 'x');
            Data expected = data;
            expected.resize(read.size(), 'x');
            const auto room = std::span(read).first(std::min(read.size(), mib));
            BOOST_CHECK_EQUAL(read_at(nfs, file, room, 0), size);
            // Some servers send the XDR pad too.
            std::fill_n(&read[size], -size % 4, 'x');
            BOOST_CHECK_MESSAGE(read == expected, size << " bytes in version " << version);
            BOOST_CHECK_EQUAL(read_at(nfs, file, room, size), 0);
        }
        BOOST_CHECK_GE(nfs.counter("read_chunks"), 3);
        BOOST_CHECK_GE(nfs.counter("placed_bytes"), mib + 70002);
    }
}

BOOST_AUTO_TEST_CASE(large_transfers_are_copied_only_without_hints) {
    for (const int version : versions()) {
        OverRdma nfs("", version);
        BOOST_CHECK(round_trip(nfs, 2 * mib));
        if (setting("HINTS") == "no") {
            BOOST_CHECK_GE(nfs.counter("copied_bytes"), 4 * mib);
        } else {
            BOOST_CHECK_LT(nfs.counter("copied_bytes"), 4 * mib / 100);
        }
        BOOST_CHECK_EQUAL(entries("/proc/self/task"), 1);
    }
}

BOOST_AUTO_TEST_CASE(every_nfs3_procedure_gives_what_it_gives_over_tcp) {
    OverTcp tcp;
    OverRdma rdma;
    const std::string expected = transcript(tcp);
    BOOST_CHECK_MESSAGE(
        expected.starts_with("write=5000 commit=0 truncate=0 chmod=0 read=4999,3 ") &&
            has(expected.c_str(), "link=0 rename=0 mknod=0 symlink=0 readlink=0,1 ") &&
            has(expected.c_str(), "null name_max=255 ") &&
            expected.ends_with("remove=0 remove=-2 rmdir=0"),
        expected);
    BOOST_CHECK_EQUAL(transcript(rdma), expected);
}

BOOST_AUTO_TEST_CASE(a_deep_queue_spreads_over_connections_and_waits_for_room) {
    OverRdma nfs("nconnect=3,slots=4,maxqueue=16");
    nfs.run([&] { return nfs.status().connected == 3; });
    constexpr std::size_t block = 9001;
    const Data data = noise(64 * block);
    Data read(data.size());
    nfsfh* const file = nfs.file_of({});
    for (const bool writes : {true, false}) {
        std::vector<Transfer> transfers(64);
        for (std::size_t i = 0, at = 0; i < transfers.size(); ++i, at += block) {
            BOOST_REQUIRE_EQUAL(writes ? transfers[i].write(nfs, file, {&data[at], block}, at)
                                       : transfers[i].read(nfs, file, {&read[at], block}, at),
                                0);
        }
        for (Transfer& transfer : transfers) {
            BOOST_CHECK_EQUAL(nfs.finish(transfer), block);
        }
    }
    BOOST_CHECK(read == data);
    for (const int connection : {0, 1, 2}) {
        BOOST_CHECK_GT(nfs.counter("replies", connection), 0);
    }
}

BOOST_AUTO_TEST_CASE(a_dmabuf_is_refused_because_libnfs_copies) {
    OverRdma nfs;
    char address = 0;
    BOOST_CHECK_EQUAL(xprtrdma_register_dmabuf(xprtrdma_nfs_transport(nfs), &address, 1, 0, 0),
                      -EOPNOTSUPP);
    BOOST_CHECK_MESSAGE(has(xprtrdma_last_error(), "for libnfs"), xprtrdma_last_error());
}

BOOST_AUTO_TEST_CASE(two_servers_and_an_unattached_context_work_from_threads) {
    OverRdma first;
    // The same server under another name: by siw in the guest, and by a second path on the host.
    Context second;
    BOOST_REQUIRE_EQUAL(
        second.attach(setting("LOCAL") == "yes" ? "addr=10.0.2.15,strategy=fmr" : ""), 0);
    BOOST_REQUIRE_EQUAL(second.mount(), 0);
    OverTcp tcp;
    const Data data = noise(100001);
    struct Shared {
        Context& nfs;
        nfsfh* file;
        std::mutex turn{};
    };
    std::array<Shared, 3> all{
        {{first, first.file_of(data)}, {second, second.file_of(data)}, {tcp, tcp.file_of(data)}}};
    const std::uint64_t before = first.counter("placed_bytes");
    std::atomic<int> right = 0;
    std::vector<std::jthread> threads(6);
    for (std::size_t i = 0; i < threads.size(); ++i) {
        threads[i] = std::jthread([&, &shared = all[i % 3]] {
            for (int round = 0; round < 3; ++round) {
                const std::lock_guard lock(shared.turn);
                right += holds(shared.nfs, shared.file, data) ? 1 : 0;
            }
        });
    }
    threads.clear();
    BOOST_CHECK_EQUAL(right, 18);
    BOOST_CHECK_EQUAL(first.counter("placed_bytes") - before, 6 * data.size());
    BOOST_CHECK_EQUAL(second.counter("placed_bytes"), 6 * data.size());
    BOOST_CHECK(xprtrdma_nfs_transport(tcp) == nullptr && errno == ENOENT);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(limits)

BOOST_AUTO_TEST_CASE(a_thread_stands_in_where_aio_is_refused) {
    for (const unsigned refused : {SYS_io_setup, SYS_io_submit}) {
        BOOST_CHECK(in_child([&] {
            std::array<sock_filter, 4> filter{{
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, refused, 0, 1),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
            }};
            const sock_fprog program{filter.size(), filter.data()};
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
            OverRdma nfs;
            // The thread is needed once the program shows that it waits by itself.
            return round_trip(nfs) && nfs_service(nfs, POLLIN) == 0 &&
                   nfs_service(nfs, POLLIN) == 0 && entries("/proc/self/task") == 2 &&
                   nfs.run_for(200ms) < 10;
        }));
    }
}

BOOST_AUTO_TEST_CASE(a_destroyed_context_leaves_nothing_behind) {
    OverRdma{}.destroy();
    const std::ptrdiff_t descriptors = entries("/proc/self/fd");
    for (int round = 0; round < 3; ++round) {
        OverRdma{}.destroy();
        // The allocator gives it the address of the last.
        OverTcp next;
        BOOST_CHECK(xprtrdma_nfs_transport(next) == nullptr && errno == ENOENT);
    }
    BOOST_CHECK_EQUAL(entries("/proc/self/fd"), descriptors);
}

BOOST_AUTO_TEST_CASE(a_context_can_be_unmounted_and_mounted_again) {
    OverRdma nfs;
    // libnfs 6.0.2 reports an error on TCP too.
    BOOST_REQUIRE_EQUAL(nfs_umount(nfs), nfs_umount(OverTcp()));
    BOOST_REQUIRE_EQUAL(nfs.mount(), 0);
    BOOST_CHECK(round_trip(nfs));
    BOOST_CHECK_EQUAL(nfs.counter("placed_bytes"), 300001);
}

BOOST_AUTO_TEST_CASE(a_detached_context_fails_rather_than_use_tcp) {
    OverRdma nfs;
    Data data = noise(mib);
    nfsfh* const file = nfs.file_of(data);
    xprtrdma_nfs_detach(nfs);
    xprtrdma_nfs_detach(nfs);
    xprtrdma_nfs_detach(nullptr);
    BOOST_CHECK_LT(read_at(nfs, file, data, 0), 0);
    BOOST_CHECK_EQUAL(nfs_mkdir(nfs, "/never"), -EIO);
    BOOST_CHECK(has(xprtrdma_last_error(), "detached"));
    BOOST_CHECK_EQUAL(nfs_unlink(OverTcp(), nfs.scratch[0].c_str()), 0);
}

BOOST_AUTO_TEST_CASE(misuse_is_refused_in_words) {
    BOOST_CHECK_EQUAL(xprtrdma_nfs_attach(nullptr, nullptr), -EINVAL);
    BOOST_CHECK_EQUAL(OverTcp().attach(), -EISCONN);
    Context nfs;
    BOOST_CHECK_EQUAL(nfs.attach("colour=red"), -EINVAL);
    BOOST_CHECK_EQUAL(nfs.attach(), 0);
    BOOST_CHECK_EQUAL(nfs.attach(), -EALREADY);
    BOOST_CHECK(xprtrdma_nfs_transport(nfs) == nullptr && errno == ENOTCONN);
    nfs.parse("nfsport=" + setting("NFS_PORT"));
    BOOST_CHECK_LT(nfs.mount(), 0);
    BOOST_CHECK_MESSAGE(has(xprtrdma_last_error(), "refusing NFS over TCP"), xprtrdma_last_error());
}

BOOST_AUTO_TEST_CASE(tls_is_refused) {
    Context nfs(4);
    AUTH* const auth = authnone_create();
    auth->ah_cred.oa_flavor = 7;
    nfs_set_auth(nfs, auth);
    BOOST_REQUIRE_EQUAL(nfs.attach(), 0);
    BOOST_CHECK_LT(nfs.mount(), 0);
    BOOST_CHECK_MESSAGE(has(xprtrdma_last_error(), "TLS"), xprtrdma_last_error());
    // libnfs 6 begins with a NULL call that has no credential.
    BOOST_CHECK_EQUAL(nfs.counter("calls"), libnfs6 ? 1 : 0);
}

BOOST_AUTO_TEST_SUITE_END()
