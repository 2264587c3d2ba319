// NFSv4.1 and 4.2 sessions with Linux's server. These run inside the guest.

#include <sys/xattr.h>

#include "tests/nfsd/server_counts.hpp"
#include "tests/nfsd/session.hpp"

using namespace test;

namespace {

struct Sessions : Session {
    /// The most that this server moves in one call.
    const std::uint32_t block = std::stoul(shell("cat /proc/fs/nfsd/max_block_size"));
    const std::vector<std::string> file_path = names("file");
    const std::vector<std::string> folder_path = names("");

    void fill(const Data& data) const {
        std::ofstream(scratch.path("file")).write(data.data(), std::ssize(data));
    }
    void open_session(std::uint32_t minor, const std::string& options) {
        minor_version = minor;
        reconnect(options);
        process_until(
            [&] { return status_of(transport).connected == status_of(transport).connections; });
        create_session();
    }

    /// A WRITE in every slot at once, and then a READ.
    void use_every_slot(std::uint32_t size) {
        std::vector<Data> out;
        std::vector<Pending*> calls;
        for (std::uint32_t slot = 0; slot < slots; ++slot) {
            out.push_back(pattern(size, pending.size()));
            calls.push_back(&start_in_slot(
                slot, true, file_path,
                [&](XDR* xdr) { return put_write(xdr, slot * size, out[slot]); }, size));
        }
        Data whole;
        for (std::uint32_t slot = 0; slot < slots; ++slot) {
            finish_in_slot(*calls[slot], file_path,
                           [&](XDR* xdr) { return get_write(xdr, out[slot]); });
            whole.insert(whole.end(), out[slot].begin(), out[slot].end());
            calls[slot] = &start_in_slot(
                slot, false, file_path,
                [&](XDR* xdr) { return put_read(xdr, slot * size, out[slot]); }, 0, size);
        }
        for (std::uint32_t slot = 0; slot < slots; ++slot) {
            finish_in_slot(*calls[slot], file_path, [&](XDR* xdr) {
                return expect(xdr, {op_read, 0}) && skip(xdr, 4) && expect(xdr, {size});
            });
            BOOST_CHECK(calls[slot]->destination == out[slot]);
        }
        const Data stored = scratch.own_copy("file", file);
        BOOST_CHECK(stored.size() >= whole.size() &&
                    std::equal(whole.begin(), whole.end(), stored.begin()));
    }

    Pending& start_removing(std::uint32_t slot, bool cached, const std::string& name) {
        return start_in_slot(slot, cached, folder_path, [&](XDR* xdr) {
            return put(xdr, {op_remove}) && put_opaque(xdr, name);
        });
    }

    /// Connection 1 goes over the lab's wire, and connection 0 does not.
    void open_session_on_two_paths(std::uint32_t minor) {
        labctl("wire-up");
        open_session(minor, "timeo=50,addr=192.0.2.1+198.51.100.2,srcaddr=192.0.2.1+198.51.100.1");
        use_every_slot(5001);  // A connection has one credit until its first reply.
    }
    static void bind_new_connection(void* context, int /*connection*/, int up) {
        auto& self = *static_cast<Sessions*>(context);
        constexpr std::uint32_t fore_or_both = 3;
        if (up != 0) {
            self.binding = &self.start(1, [&](XDR* xdr) {
                return put(xdr, {op_bind_conn_to_session}) && transfer(xdr, self.session) &&
                       put(xdr, {fore_or_both, 1});
            });
        }
    }
    Pending* binding = nullptr;
};

constexpr std::uint32_t no_such_file = 2;
constexpr std::uint32_t retry_uncached_reply = 10068;

}  // namespace

BOOST_FIXTURE_TEST_SUITE(sessions, Sessions)

BOOST_AUTO_TEST_CASE(a_session_has_the_sizes_that_can_be_carried_and_one_call_fills_them) {
    for (const auto& [minor, options, payload] :
         {std::tuple{1U, "maxpayload=256k", 262144U}, {1U, "", block}, {2U, "", block}}) {
        BOOST_TEST_INFO_SCOPE("NFSv4." << minor << " with '" << options << "'");
        open_session(minor, options);
        BOOST_CHECK_EQUAL(longest[0], payload + 4096);
        BOOST_CHECK_EQUAL(longest[1], payload + 4096);
        on_file(
            1,
            [](XDR* xdr) {
                return put(xdr, {op_getattr, 1, 3U << 30});
            },
            [&, most = payload](XDR* xdr) {
                return expect(xdr, {op_getattr, 0, 1, 3U << 30, 16, 0, most, 0, most});
            });

        const ServerCounts server;
        const Data out = pattern(payload, minor);
        on_file(
            1, [&](XDR* xdr) { return put_write(xdr, 0, out); },
            [&](XDR* xdr) { return get_write(xdr, out); });
        BOOST_CHECK(scratch.own_copy("file", file) == out);
        Data in(payload);
        BOOST_REQUIRE_EQUAL(clnt_rdma_set_destination(client.get(), in.data(), in.size()), 0);
        on_file(
            1, [&](XDR* xdr) { return put_read(xdr, 0, in); },
            [&](XDR* xdr) { return get_read(xdr, in); });
        BOOST_CHECK(in == out);
        BOOST_CHECK_EQUAL(server.rdma_receives(), 2U);
        BOOST_CHECK_EQUAL(server.bytes_written(), payload);
        BOOST_CHECK_EQUAL(server.bytes_read(), payload);
        BOOST_CHECK_EQUAL(counter(transport, "placed_bytes"), payload);
        destroy_session();
    }
}

// Nothing bounds a MIME type, so the whole reply comes in a Reply chunk.
BOOST_AUTO_TEST_CASE(a_reply_with_no_known_bound_has_room_for_the_longest_read) {
    constexpr std::uint32_t mime_type = 1;
    const Data out = pattern(block, 1);
    fill(out);
    open_session(1, "");
    Data in(block);
    on_file(
        2,
        [&](XDR* xdr) {
            return put(xdr, {op_getattr, 2, 0, mime_type}) && put_read(xdr, 0, in);
        },
        [&](XDR* xdr) {
            return expect(xdr, {op_getattr, 0}) && skip(xdr, 4UL * get(xdr)) && expect(xdr, {0}) &&
                   get_read(xdr, in);
        });
    BOOST_CHECK(in == out);
    BOOST_CHECK_EQUAL(counter(transport, "write_chunks"), 0U);
    destroy_session();
}

BOOST_AUTO_TEST_CASE(one_session_uses_every_connection) {
    for (const std::uint32_t minor : {1, 2}) {
        open_session(minor, "nconnect=4");
        const ServerCounts server;
        use_every_slot(65537);
        for (const int connection : {0, 1, 2, 3}) {
            BOOST_CHECK_GT(counter(transport, "read_chunks", connection) +
                               counter(transport, "write_chunks", connection),
                           0U);
        }
        BOOST_CHECK_EQUAL(server.writes(), slots);
        BOOST_CHECK_EQUAL(server.reads(), slots);
        destroy_session();
    }
}

BOOST_AUTO_TEST_CASE(a_call_whose_reply_is_lost_is_resent_in_its_slot_and_runs_once) {
    open_session_on_two_paths(2);
    BOOST_REQUIRE_EQUAL(xprtrdma_watch_connections(transport, bind_new_connection, this), 0);
    constexpr std::uint32_t cached = 8;
    constexpr std::uint32_t removes = cached + 2;
    for (std::uint32_t slot = 0; slot < removes; ++slot) {
        scratch.populate({std::to_string(slot)});
    }
    const Mend mend{"blackhole-off"};
    labctl("blackhole-replies");

    // The calls take the two connections in turn. The server runs every REMOVE as it arrives, but
    // cannot fetch the data of the WRITE that came over the wire.
    const ServerCounts server;
    const std::uint64_t sent_on_wire = counter(transport, "calls", 1);
    std::vector<Pending*> calls;
    for (std::uint32_t slot = 0; slot < removes; ++slot) {
        calls.push_back(&start_removing(slot, slot < cached, std::to_string(slot)));
    }
    const Data out = pattern(block, 7);
    for (std::uint32_t slot = removes; slot < slots; ++slot) {
        const std::uint32_t offset = (slot - removes) * block;
        calls.push_back(&start_in_slot(
            slot, true, file_path, [&](XDR* xdr) { return put_write(xdr, offset, out); }, block));
    }
    BOOST_REQUIRE_EQUAL(counter(transport, "calls", 1) - sent_on_wire, slots / 2);

    for (std::uint32_t slot = 0; slot < cached; ++slot) {
        finish_in_slot(*calls[slot], folder_path, [](XDR* xdr) {
            return expect(xdr, {op_remove, 0});
        });
        BOOST_CHECK(!std::filesystem::exists(scratch.path(std::to_string(slot))));
    }
    for (std::uint32_t slot = removes; slot < slots; ++slot) {
        finish_in_slot(*calls[slot], file_path, [&](XDR* xdr) { return get_write(xdr, out); });
    }
    // Linux refuses to repeat a reply that it was not asked to keep, which shows that it had run
    // the first try.
    BOOST_CHECK_EQUAL(
        std::max(status_of_reply(*calls[cached]), status_of_reply(*calls[cached + 1])),
        retry_uncached_reply);
    BOOST_CHECK_GE(counter(transport, "resends"), slots / 2);
    BOOST_CHECK_GE(server.rdma_receives(), slots + slots / 2);
    BOOST_CHECK_EQUAL(server.operations(op_remove), removes);
    BOOST_CHECK_EQUAL(server.bytes_written(), 2 * block);
    Data twice = out;
    twice.insert(twice.end(), out.begin(), out.end());
    BOOST_CHECK(scratch.own_copy("file", file) == twice);
    // With the slot's next sequence number, the same REMOVE does run again.
    BOOST_CHECK_EQUAL(status_of_reply(start_removing(0, true, "0")), no_such_file);

    // The lost connection comes back, is bound to the session by its first call, and is used.
    const std::uint64_t replies_on_wire = counter(transport, "replies", 1);
    labctl("blackhole-off");
    process_until([&] { return status_of(transport, 1).connected == 1; });
    BOOST_REQUIRE(binding != nullptr);
    BOOST_CHECK_EQUAL(status_of_reply(*binding), 0U);
    BOOST_CHECK_EQUAL(counter(transport, "replies", 1), replies_on_wire + 1);
    use_every_slot(5001);
    BOOST_CHECK_GT(counter(transport, "replies", 1), replies_on_wire + 1);
    destroy_session();
}

// A READ's data is found by walking the results before it, so each layout has to be exact.
BOOST_AUTO_TEST_CASE(a_read_after_the_operations_of_nfsv42_is_still_placed) {
    constexpr std::uint32_t size = 20001;
    constexpr std::uint32_t hole = 1;
    Data expected = pattern(size, 1);
    fill(expected);
    open_session(2, "");
    const auto then_read = [&](const char* name, std::uint32_t count, const Routine& operations,
                               const Routine& results) {
        BOOST_TEST_INFO_SCOPE(name);
        const Change change(transport);
        Data in(expected.size());
        BOOST_REQUIRE_EQUAL(clnt_rdma_set_destination(client.get(), in.data(), in.size()), 0);
        on_file(
            count + 1, [&](XDR* xdr) { return operations(xdr) && put_read(xdr, 0, in); },
            [&](XDR* xdr) { return results(xdr) && get_read(xdr, in); });
        BOOST_CHECK(in == expected);
        BOOST_CHECK_EQUAL(change["placed_bytes"], expected.size());
        BOOST_CHECK_EQUAL(change["reply_chunks"], 0U);
    };

    expected.resize(65536);
    then_read(
        "ALLOCATE", 1,
        [](XDR* xdr) {
            return put(xdr, {op_allocate, 0, 0, 0, 0, 0, 0, 0, 65536});
        },
        [](XDR* xdr) {
            return expect(xdr, {op_allocate, 0});
        });
    std::fill_n(&expected[4096], 8192, 0);
    then_read(
        "DEALLOCATE and SEEK", 2,
        [](XDR* xdr) {
            return put(xdr, {op_deallocate, 0, 0, 0, 0, 0, 4096, 0, 8192}) &&
                   put(xdr, {op_seek, 0, 0, 0, 0, 0, 0, hole});
        },
        [](XDR* xdr) {
            return expect(xdr, {op_deallocate, 0, op_seek, 0, 0, 0, 4096});
        });

    const Data source = pattern(9001, 2);
    std::ofstream(scratch.path("source")).write(source.data(), std::ssize(source));
    std::ranges::copy(source, &expected[30000]);
    const auto source_path = names("source");
    then_read(
        "COPY", 2 * (source_path.size() + 2),
        [&](XDR* xdr) {
            return put_walk(xdr, source_path) && put(xdr, {op_savefh}) &&
                   put_walk(xdr, file_path) && put(xdr, {op_copy, 0, 0, 0, 0, 0, 0, 0, 0}) &&
                   put(xdr, {0, 0, 0, 30000, 0, 9001, TRUE, TRUE, 0});
        },
        [&](XDR* xdr) {
            return get_walk(xdr, source_path) && expect(xdr, {op_savefh, 0}) &&
                   get_walk(xdr, file_path) && expect(xdr, {op_copy, 0, 0, 0, 9001}) &&
                   skip(xdr, 20);
        });
    destroy_session();
}

// RFC 8267 lets neither READ_PLUS's data nor an extended attribute travel in a chunk of its own.
BOOST_AUTO_TEST_CASE(read_plus_and_extended_attributes_travel_in_long_messages) {
    constexpr std::uint32_t data_segment = 0;
    const Data out = pattern(block, 3);
    fill(out);
    open_session(2, "");
    for (const std::uint32_t size : {7U, 70001U, block}) {
        BOOST_TEST_INFO_SCOPE("size " << size);
        Data in(size);
        on_file(
            1,
            [&](XDR* xdr) {
                return put(xdr, {op_read_plus, 0, 0, 0, 0, 0, 0, size});
            },
            [&](XDR* xdr) {
                return expect(xdr, {op_read_plus, 0}) && skip(xdr, 4) &&
                       expect(xdr, {1, data_segment, 0, 0}) && get_opaque(xdr, in);
            });
        BOOST_CHECK(in == Data(out.begin(), out.begin() + size));
    }

    const std::string key = "key";
    const Data value = pattern(20001, 4);
    on_file(
        1,
        [&](XDR* xdr) {
            return put(xdr, {op_setxattr, 0}) && put_opaque(xdr, key) && put_opaque(xdr, value);
        },
        [](XDR* xdr) {
            return expect(xdr, {op_setxattr, 0}) && skip(xdr, 20);
        });
    BOOST_CHECK_EQUAL(counter(transport, "long_calls"), 1U);
    Data stored(value.size());
    BOOST_CHECK_EQUAL(
        getxattr(scratch.path("file").c_str(), "user.key", stored.data(), stored.size()),
        std::ssize(value));
    Data in(value.size());
    on_file(
        1, [&](XDR* xdr) { return put(xdr, {op_getxattr}) && put_opaque(xdr, key); },
        [&](XDR* xdr) {
            return expect(xdr, {op_getxattr, 0}) && get_opaque(xdr, in);
        });
    BOOST_CHECK(stored == value && in == value);
    BOOST_CHECK_EQUAL(counter(transport, "write_chunks"), 0U);
    destroy_session();
}

BOOST_AUTO_TEST_SUITE_END()
