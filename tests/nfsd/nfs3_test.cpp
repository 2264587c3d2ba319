// NFSv3 through rpcgen's stubs: exact bytes against any server, and exact counts against Linux's.

#include <sys/mman.h>

#include <set>

#include "tests/nfsd/load.hpp"
#include "tests/support/child.hpp"
#include "tests/support/pages.hpp"

using namespace test;

namespace {

std::atomic<std::size_t> allocations;

}  // namespace

// Counts every allocation of the process, those of libtirpc and libibverbs included.
extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t count, std::size_t size);
void* __libc_realloc(void* old, std::size_t size);

[[gnu::visibility("default")]] void* malloc(std::size_t size) noexcept {
    ++allocations;
    return __libc_malloc(size);
}
[[gnu::visibility("default")]] void* calloc(std::size_t count, std::size_t size) noexcept {
    ++allocations;
    return __libc_calloc(count, size);
}
[[gnu::visibility("default")]] void* realloc(void* old, std::size_t size) noexcept {
    ++allocations;
    return __libc_realloc(old, size);
}
}

namespace {

struct Nfs {
    Scratch scratch;
    Handle file = scratch.create("file");
    Clnt client = connect();
    xprtrdma_transport* transport = clnt_rdma_transport(client.get());
    bool frwr = status_of(transport).strategy == std::string("frwr");
    bool prereg = status_of(transport).strategy == std::string("prereg");
    bool bounce = status_of(transport).strategy == std::string("bounce");
    std::size_t largest = largest_transfer(client.get(), scratch.handle());
    std::string file_name = "file";
    std::size_t file_size = 0;

    void reconnect(const std::string& options) {
        client = connect(options);
        transport = clnt_rdma_transport(client.get());
    }

    void share_calls_among(int count) {
        reconnect("nconnect=" + std::to_string(count));
        Load load(transport, file, 32, std::min(5003UL, largest));
        load.run_until(
            [&] { return status_of(transport).connected == static_cast<unsigned>(count); });
        load.run(200);
        const Data expected = load.finish();
        BOOST_CHECK(expected == scratch.own_copy("file", file));
        for (int connection = 0; connection < count; ++connection) {
            BOOST_CHECK_GT(counter(transport, "replies", connection), 0U);
        }
    }

    /// Both buffers are unaligned, and have guard bytes on either side.
    void round_trip(std::size_t size, bool placed = true) {
        BOOST_TEST_CONTEXT("size " << size) {
            if (size < std::exchange(file_size, size)) {
                file_name += '+';
                file = scratch.create(file_name);
            }
            const std::size_t skew = 1 + size % 7;
            const Data out = pattern(skew + size, size + (placed ? 0 : 1));
            const Data expected(out.begin() + static_cast<std::ptrdiff_t>(skew), out.end());
            write(client.get(), file, 0, std::span(out).subspan(skew));
            BOOST_REQUIRE(scratch.own_copy(file_name, file) == expected);

            Data in(3 + size + 8, 'g');
            const ReadResult got =
                read(client.get(), file, 0, std::span(in).subspan(3, size), placed);
            BOOST_REQUIRE_EQUAL(got.count, size);
            BOOST_REQUIRE(std::equal(expected.begin(), expected.end(), in.begin() + 3));
            BOOST_REQUIRE_EQUAL(std::string(in.data(), 3) + std::string(&in[3 + size], 8),
                                "ggggggggggg");
        }
    }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(interop, Nfs)

BOOST_AUTO_TEST_CASE(tiny_and_large_files_match_the_servers_copy) {
    const std::size_t pages = 64 * (4 * kib);
    std::set<std::size_t> sizes{1, 2, 3, 4, 5, 6, 7, 8, 9, pages - 1, pages, pages + 1};
    sizes.erase(sizes.upper_bound(largest), sizes.end());
    sizes.insert({largest - 5, largest});
    // A READ of no bytes crashes NFS-Ganesha, and so does one of a byte less than 1 MiB.
    if (server_is_linux()) {
        sizes.insert({0, largest - 1});
    }
    for (const std::size_t size : sizes) {
        round_trip(size);
        round_trip(size, false);
    }
}

BOOST_AUTO_TEST_CASE(every_size_around_the_inline_threshold_matches) {
    const xprtrdma_status status = status_of(transport);
    BOOST_REQUIRE_MESSAGE(std::max(status.call_threshold, status.reply_threshold) + 8 <= largest,
                          "every transfer fits inline; lower the option inline");
    const auto sweep = [&](std::size_t first, std::size_t last, const char* chunks) {
        const Change change(transport);
        for (std::size_t size = first; size <= last; ++size) {
            round_trip(size);
        }
        BOOST_CHECK_GT(change[chunks], 8U);
        BOOST_CHECK_LT(change[chunks], last - first - 8);
    };
    // A READ's reply allows for the longest verifier, so it leaves the Send soonest.
    sweep(status.reply_threshold - 580, status.reply_threshold - 530, "write_chunks");
    sweep(status.call_threshold - 260, status.call_threshold + 8, "read_chunks");
    BOOST_CHECK_EQUAL(counter(transport, "reconnects"), 0U);
}

BOOST_AUTO_TEST_CASE(padded_chunks_and_small_thresholds_match) {
    reconnect("pad,inline=1k");
    for (const std::size_t size : {401, 1001, 1002, 1003, 1004, 5001, 300001}) {
        round_trip(std::min(size, largest - 3));
    }
}

BOOST_AUTO_TEST_CASE(short_reads_report_their_length_and_eof) {
    const std::size_t size = std::min(10001UL, largest - 3);
    const Data data = pattern(size, 1);
    write(client.get(), file, 0, data);
    for (const bool placed : {true, false}) {
        for (const std::size_t asked : {100UL, std::min(20000UL, largest), largest}) {
            for (const std::size_t offset : {0UL, 4097UL, size - 3, size, 20000UL}) {
                Data in(asked);
                const ReadResult got = read(client.get(), file, offset, in, placed);
                const std::size_t left = data.size() - std::min(offset, data.size());
                BOOST_REQUIRE_EQUAL(got.count, std::min(asked, left));
                BOOST_CHECK_EQUAL(got.eof, asked >= left);
                BOOST_CHECK(
                    std::equal(in.data(), in.data() + got.count, data.data() + data.size() - left));
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(a_failed_read_leaves_its_chunk_unused) {
    Data in(std::min(64 * kib, largest), 'g');
    READ3args arguments{scratch.handle().get(), 0, static_cast<u_int>(in.size())};
    READ3res result{};
    BOOST_REQUIRE_EQUAL(clnt_rdma_set_destination(client.get(), in.data(), in.size()), 0);
    BOOST_REQUIRE_EQUAL(nfsproc3_read_3(&arguments, &result, client.get()), RPC_SUCCESS);
    BOOST_CHECK_NE(result.status, NFS3_OK);
    BOOST_CHECK_EQUAL(counter(transport, "placed_bytes"), 0U);
}

BOOST_AUTO_TEST_CASE(read_only_memory_can_be_written_from) {
    const Data data = pattern(largest, 2);
    void* memory =
        mmap(nullptr, largest, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::memcpy(memory, data.data(), largest);
    BOOST_REQUIRE_EQUAL(mprotect(memory, largest, PROT_READ), 0);
    write(client.get(), file, 0, {static_cast<const char*>(memory), largest});
    munmap(memory, largest);
    BOOST_CHECK(scratch.own_copy("file", file) == data);
}

BOOST_AUTO_TEST_CASE(readdirplus_lists_a_directory_that_takes_several_replies) {
    // Another server may be slow to create files, so it gets a quarter of the entries and the room.
    const int entries = server_is_linux() ? 2000 : 500;
    const count3 room = (server_is_linux() ? 128 : 32) * kib;
    std::vector<std::string> names;
    for (int i = 1; i < entries; ++i) {
        names.push_back("entry-" + std::to_string(i));
    }
    scratch.populate(names);
    std::multiset<std::string> expected(names.begin(), names.end());
    expected.insert({"file", ".", ".."});

    std::multiset<std::string> listed;
    READDIRPLUS3args arguments{scratch.handle().get(), 0, {}, room, room};
    for (bool eof = false; !eof;) {
        READDIRPLUS3res result{};
        BOOST_REQUIRE_EQUAL(nfsproc3_readdirplus_3(&arguments, &result, client.get()), RPC_SUCCESS);
        BOOST_REQUIRE_EQUAL(result.status, NFS3_OK);
        const READDIRPLUS3resok& ok = result.READDIRPLUS3res_u.resok;
        for (const entryplus3* entry = ok.reply.entries; entry != nullptr;
             entry = entry->nextentry) {
            listed.insert(entry->name);
            arguments.cookie = entry->cookie;
        }
        std::memcpy(arguments.cookieverf, ok.cookieverf, sizeof ok.cookieverf);
        eof = ok.reply.eof != 0;
        clnt_freeres(client.get(), as_xdrproc(xdr_READDIRPLUS3res), &result);
    }
    if (server_is_linux()) {
        BOOST_CHECK_GE(counter(transport, "long_replies"), 2U);
    } else {
        // Another server may leave these two out, and may keep each reply short.
        for (const char* optional : {".", ".."}) {
            listed.erase(optional);
            expected.erase(optional);
        }
    }
    BOOST_CHECK(listed == expected);
}

BOOST_AUTO_TEST_CASE(the_longest_symlink_comes_back_whole) {
    // POSIX promises only 255 bytes, and a target that needs a Read chunk aborts NFS-Ganesha.
    const std::size_t length = server_is_linux() ? 4095 : 255;
    std::string target;
    for (int i = 0; target.size() < length; ++i) {
        target += std::to_string(i) + "/";
    }
    target.resize(length);
    std::string name = "link";
    SYMLINK3args arguments{{scratch.handle().get(), name.data()}, {{}, target.data()}};
    SYMLINK3res made{};
    BOOST_REQUIRE_EQUAL(nfsproc3_symlink_3(&arguments, &made, client.get()), RPC_SUCCESS);
    BOOST_REQUIRE_EQUAL(made.status, NFS3_OK);
    scratch.adopt(name);
    BOOST_CHECK_EQUAL(counter(transport, "read_chunks"), server_is_linux() ? 1U : 0U);
    if (setting("LOCAL") == "yes") {
        BOOST_CHECK_EQUAL(std::filesystem::read_symlink(scratch.path(name)).string(), target);
    }

    for (const bool placed : {false, true}) {
        Data destination(4096);
        clnt_rdma_set_destination(client.get(), destination.data(),
                                  placed ? destination.size() : 0);
        READLINK3args link{made.SYMLINK3res_u.resok.obj.post_op_fh3_u.handle};
        READLINK3res result{};
        BOOST_REQUIRE_EQUAL(nfsproc3_readlink_3(&link, &result, client.get()), RPC_SUCCESS);
        BOOST_REQUIRE_EQUAL(result.status, NFS3_OK);
        BOOST_CHECK_EQUAL(result.READLINK3res_u.resok.data, target);
        if (server_is_linux()) {
            BOOST_CHECK_EQUAL(counter(transport, "placed_bytes"), placed ? length : 0U);
        }
        clnt_freeres(client.get(), as_xdrproc(xdr_READLINK3res), &result);
    }
    clnt_freeres(client.get(), as_xdrproc(xdr_SYMLINK3res), &made);
}

BOOST_AUTO_TEST_CASE(a_128_deep_load_matches_the_servers_copy) {
    Load load(transport, file, 128, std::min(5003UL, largest));
    load.run(600);
    const Data expected = load.finish();
    BOOST_CHECK(expected == scratch.own_copy("file", file));
    BOOST_CHECK_GT(status_of(transport).credits, server_is_linux() ? 1U : 0U);
}

BOOST_AUTO_TEST_CASE(three_connections_share_the_calls) {
    share_calls_among(3);
}

BOOST_AUTO_TEST_CASE(the_buffer_is_the_callers_at_once_after_a_cancel) {
    write(client.get(), file, 0, pattern(largest, 3));
    Data in(largest);
    for (int wait_ms = 0; wait_ms < 6; ++wait_ms) {
        const std::uint32_t xid = xprtrdma_next_xid(transport);
        Data head = encoded([&](XDR* xdr) {
            return put(xdr,
                       {xid, CALL, 2, NFS_PROGRAM, 3, NFSPROC3_READ, AUTH_NONE, 0, AUTH_NONE, 0}) &&
                   put_opaque(xdr, file.bytes) &&
                   put(xdr, {0, 0, static_cast<std::uint32_t>(largest)});
        });
        const iovec message{head.data(), head.size()};
        const iovec destination{in.data(), in.size()};
        int ends = 0;
        const xprtrdma_call read{
            sizeof read, &message,
            1,           &destination,
            1,           0,
            0,           [](void* count, const xprtrdma_reply*) { ++*static_cast<int*>(count); },
            &ends};
        BOOST_REQUIRE_EQUAL(xprtrdma_submit(transport, &read), 0);
        std::this_thread::sleep_for(std::chrono::milliseconds(wait_ms));
        BOOST_REQUIRE_EQUAL(xprtrdma_cancel(transport, xid), 0);
        BOOST_REQUIRE_EQUAL(ends, 1);
        std::memset(in.data(), 'g', in.size());
        // By the end of another READ as large, the server has done all that it ever will.
        Data other(largest);
        test::read(client.get(), file, 0, other);
        BOOST_REQUIRE(in == Data(largest, 'g'));
    }
    BOOST_CHECK_EQUAL(counter(transport, "reconnects"), 6U);
}

BOOST_AUTO_TEST_SUITE_END()

// Other servers may limit their connections, or set aside much memory for each.
BOOST_FIXTURE_TEST_SUITE(linux_only, Nfs)

BOOST_AUTO_TEST_CASE(sixteen_connections_share_the_calls) {
    share_calls_among(16);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(counts, Nfs)

BOOST_AUTO_TEST_CASE(the_servers_rdma_counters_move) {
    const auto server_counter = [](const std::string& all, const std::string& name) {
        return std::stoull(all.substr(all.find(name + "=") + name.size() + 1));
    };
    const std::string before = labctl("rdma-counters");
    round_trip(mib);
    const std::string after = labctl("rdma-counters");
    for (const char* name : {"recv", "read", "write"}) {
        BOOST_CHECK_GT(server_counter(after, name), server_counter(before, name));
    }
}

BOOST_AUTO_TEST_CASE(only_frwr_is_invalidated_remotely_and_then_on_every_single_key_call) {
    BOOST_CHECK_EQUAL(status_of(transport).strategy, setting("STRATEGY"));
    for (const bool allowed : {true, false}) {
        reconnect(allowed ? "" : "noremoteinv");
        for (int i = 0; i < 10; ++i) {
            round_trip(8 * kib, i % 2 == 0);
        }
        const std::uint64_t keys = prereg || bounce ? 0 : 20;
        BOOST_CHECK_EQUAL(counter(transport, "registrations"), keys);
        BOOST_CHECK_EQUAL(counter(transport, "remote_invalidations"), frwr && allowed ? keys : 0);
        BOOST_CHECK_EQUAL(counter(transport, "local_invalidations"), frwr && allowed ? 0 : keys);
    }
}

BOOST_AUTO_TEST_CASE(a_mebibyte_of_registered_memory_is_one_key_and_no_copy) {
    Data memory = pattern(2 * mib + 1, 4);
    const std::span out = std::span(memory).subspan(1, mib);
    const std::span in = std::span(memory).subspan(mib + 1);
    BOOST_REQUIRE_EQUAL(xprtrdma_register(transport, memory.data(), memory.size()), 0);
    const Change change(transport);
    write(client.get(), file, 0, out);
    BOOST_CHECK_EQUAL(change["registrations"], prereg ? 0U : 1U);
    BOOST_CHECK_EQUAL(read(client.get(), file, 0, in).count, mib);
    BOOST_CHECK_EQUAL(change["registrations"], prereg ? 0U : 2U);
    BOOST_CHECK_EQUAL(change["copied_bytes"], 0U);
    // The adapter model hides Soft-RoCE, on which `auto` lends no part of a range by a window.
    const bool parts_are_pinned = contains(status_of(transport).device, "rxe") &&
                                  std::getenv("XPRTRDMA_TEST_ADAPTER") == nullptr &&
                                  !contains(setting("OPTIONS"), "strategy=frwr");
    BOOST_CHECK_EQUAL(change["pins"], prereg || (frwr && !parts_are_pinned) ? 0U : 2U);
    BOOST_CHECK(std::equal(in.begin(), in.end(), out.begin()));
    BOOST_CHECK_EQUAL(xprtrdma_deregister(transport, memory.data()), 0);
}

BOOST_AUTO_TEST_CASE(a_read_of_4_mib_is_one_key_and_is_cut_short_by_the_server) {
    round_trip(mib);
    write(client.get(), file, mib, pattern(100, 5));
    reconnect("maxpayload=4m");
    Data in(4 * mib + 1);
    const ReadResult got = read(client.get(), file, 0, std::span(in).subspan(1));
    BOOST_CHECK_EQUAL(got.count, mib);
    BOOST_CHECK(std::equal(&in[1], &in[1] + mib, scratch.own_copy("file", file).begin()));
    BOOST_CHECK_EQUAL(counter(transport, "registrations"), 1U);
}

BOOST_AUTO_TEST_CASE(a_child_may_open_its_own_transport) {
    BOOST_CHECK(in_child([] {
        return xprtrdma_open(setting("SERVER").c_str(), setting("OPTIONS").c_str()) != nullptr;
    }));
    round_trip(8 * kib);
}

BOOST_AUTO_TEST_CASE(a_connection_pins_little_and_at_most_2_mib_after_a_large_call) {
    BOOST_CHECK_LE(counter(clnt_rdma_transport(connect().get()), "pinned_bytes"),
                   idle_connection_size());
    round_trip(mib, false);
    BOOST_CHECK_LE(counter(transport, "pinned_bytes"), 2 * mib);
    // The kernel's own account, which stays 0 with the software provider.
    const std::string pinned = shell("grep VmPin /proc/" + std::to_string(getpid()) + "/status");
    const bool verbs = status_of(transport).provider == std::string("verbs");
    BOOST_CHECK_EQUAL(std::stoull(pinned.substr(6)) * kib,
                      verbs ? counter(transport, "pinned_bytes") : 0);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_CASE(warm_frwr_calls_allocate_nothing_and_post_once, Nfs) {
    BOOST_REQUIRE(frwr);
    Data memory = pattern(4 * kib, 6);
    BOOST_REQUIRE_EQUAL(xprtrdma_register(transport, memory.data(), memory.size()), 0);
    WRITE3args out{file.get(), 0, 4 * kib, FILE_SYNC, {4 * kib, memory.data()}};
    READ3args in{file.get(), 0, 4 * kib};
    const auto run = [&](int pairs) {
        int good = 0;
        for (int i = 0; i < pairs; ++i) {
            WRITE3res written{};
            good += nfsproc3_write_3(&out, &written, client.get()) == RPC_SUCCESS &&
                    written.status == NFS3_OK;
            READ3res got{};
            got.READ3res_u.resok.data.data_val = memory.data();
            clnt_rdma_set_destination(client.get(), memory.data(), memory.size());
            good +=
                nfsproc3_read_3(&in, &got, client.get()) == RPC_SUCCESS && got.status == NFS3_OK;
        }
        return good;
    };
    const std::size_t cold = allocations;
    run(100);
    BOOST_CHECK_GT(allocations, cold);

    const Change change(transport);
    const std::size_t before = allocations;
    const int good = run(5000);
    const std::size_t made = allocations - before;
    BOOST_CHECK_EQUAL(good, 10000);
    BOOST_CHECK_EQUAL(made, 0U);
    BOOST_CHECK_EQUAL(change["pins"], 0U);
    BOOST_CHECK_EQUAL(change["copied_bytes"], 0U);
    BOOST_CHECK_EQUAL(change["send_posts"], 10000U);
    BOOST_CHECK_EQUAL(change["remote_invalidations"], 10000U);
    BOOST_CHECK_EQUAL(change["inline_sends"], 10000U);
    BOOST_CHECK_LE(change["signalled_sends"], 10000U / 100);
    BOOST_CHECK_LE(change["receive_posts"], 10000U / 6 + 1);
}
