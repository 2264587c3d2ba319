// NFSv4 COMPOUNDs built by hand from RFC 7530 and RFC 8881, and a v4.1 client just large enough to
// be called back.

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <set>

#include "tests/nfsd/server.hpp"

using namespace test;

namespace {

enum Op : std::uint32_t {
    op_delegreturn = 8,
    op_getattr = 9,
    op_lookup = 15,
    op_open = 18,
    op_putrootfh = 24,
    op_read = 25,
    op_write = 38,
    op_exchange_id = 42,
    op_create_session = 43,
    op_destroy_session = 44,
    op_sequence = 53,
    op_reclaim_complete = 58,
    op_cb_recall = 4,
    op_cb_sequence = 11,
};
constexpr std::uint32_t size_attribute = 1U << 4;

using Id = std::array<char, 16>;
bool transfer(XDR* xdr, Id& id) {
    return xdr_opaque(xdr, id.data(), id.size()) != 0;
}

struct Nfs4 {
    Scratch scratch;
    Handle file = scratch.create("file");
    Clnt client = connect("", 4);
    xprtrdma_transport* transport = clnt_rdma_transport(client.get());

    /// `size`, or the most that the server moves in one call with the same length modulo 4.
    std::uint32_t within_limit(std::uint32_t size) {
        if (largest == 0) {
            largest = largest_transfer(connect().get(), scratch.handle());
        }
        return size <= largest ? size : largest / 4 * 4 - 4 + size % 4;
    }
    std::uint32_t largest = 0;

    /// The names from the server's root down to the scratch directory, and then `last`.
    [[nodiscard]] std::vector<std::string> names(const std::string& last) const {
        std::vector<std::string> all;
        for (const auto& part : std::filesystem::path(setting("V4_PATH")) / scratch.name() / last) {
            if (part != "/" && !part.empty()) {
                all.push_back(part);
            }
        }
        return all;
    }
    static bool put_walk(XDR* xdr, const std::vector<std::string>& path) {
        return put(xdr, {op_putrootfh}) &&
               std::all_of(path.begin(), path.end(), [&](const auto& name) {
                   return put(xdr, {op_lookup}) && put_opaque(xdr, name);
               });
    }
    static bool get_walk(XDR* xdr, const std::vector<std::string>& path) {
        return expect(xdr, {op_putrootfh, 0}) &&
               std::all_of(path.begin(), path.end(), [&](const auto&) {
                   return expect(xdr, {op_lookup, 0});
               });
    }

    /// Runs `count` operations on the file, and then a GETATTR that must report `size`.
    /// Only Linux is sent that GETATTR: NFS-Ganesha fails on an operation after a READ or WRITE.
    void compound(std::uint32_t count, const Routine& operations, const Routine& results,
                  std::uint32_t size) {
        const auto path = names("file");
        const bool getattr = server_is_linux();
        const auto total = static_cast<std::uint32_t>(path.size()) + count + (getattr ? 2 : 1);
        std::uint32_t nfs_status = 0;
        const clnt_stat status = call(
            client.get(), 1,
            [&](XDR* xdr) {
                return put(xdr, {0, 0, total}) && put_walk(xdr, path) && operations(xdr) &&
                       (!getattr || put(xdr, {op_getattr, 1, size_attribute}));
            },
            [&](XDR* xdr) {
                nfs_status = get(xdr);
                return expect(xdr, {0, total}) && get_walk(xdr, path) && results(xdr) &&
                       (!getattr || expect(xdr, {op_getattr, 0, 1, size_attribute, 8, 0, size})) &&
                       get(xdr) == ~0U;
            });
        BOOST_REQUIRE_MESSAGE(nfs_status == 0, "the COMPOUND's status is " << nfs_status);
        BOOST_REQUIRE_MESSAGE(status == RPC_SUCCESS,
                              clnt_sperror(client.get(), xprtrdma_last_error()));
    }

    // The stateid of all zeros needs no OPEN.
    static bool put_write(XDR* xdr, std::uint32_t offset, const Data& data) {
        return put(xdr, {op_write, 0, 0, 0, 0, 0, offset, FILE_SYNC}) && put_opaque(xdr, data);
    }
    static bool get_write(XDR* xdr, const Data& data) {
        return expect(xdr, {op_write, 0, static_cast<std::uint32_t>(data.size()), FILE_SYNC}) &&
               skip(xdr, 8);
    }
    static bool put_read(XDR* xdr, std::uint32_t offset, const Data& into) {
        return put(xdr, {op_read, 0, 0, 0, 0, 0, offset, static_cast<std::uint32_t>(into.size())});
    }
    static bool get_read(XDR* xdr, Data& into) {
        return expect(xdr, {op_read, 0}) && skip(xdr, 4) && get_opaque(xdr, into);
    }
};

}  // namespace

BOOST_AUTO_TEST_SUITE(interop)

BOOST_FIXTURE_TEST_CASE(v4_operation_after_an_odd_write_or_read_is_intact, Nfs4) {
    const xprtrdma_status status = status_of(transport);
    const std::uint32_t large = std::max({status.call_threshold, status.reply_threshold, 5000U});
    std::set<std::uint32_t> sizes{1, 6, 7};
    for (const std::uint32_t size : {large + 1, large + 2, large + 3, large + 4, 300001U}) {
        sizes.insert(within_limit(size));
    }
    for (const std::uint32_t size : sizes) {
        BOOST_TEST_CONTEXT("size " << size) {
            const Change change(transport);
            const Data out = pattern(size, size);
            compound(
                1, [&](XDR* xdr) { return put_write(xdr, 0, out); },
                [&](XDR* xdr) { return get_write(xdr, out); }, size);
            BOOST_REQUIRE(scratch.own_copy("file", file) == out);

            for (const bool placed : {true, false}) {
                Data in(size + 2);
                clnt_rdma_set_destination(client.get(), in.data(), placed ? in.size() : 0);
                compound(
                    1, [&](XDR* xdr) { return put_read(xdr, 0, in); },
                    [&](XDR* xdr) { return get_read(xdr, in); }, size);
                BOOST_REQUIRE(in == out);
            }
            BOOST_CHECK_EQUAL(change["read_chunks"], size > 7 ? 1U : 0U);
            // The READ with no destination is placed too, in a buffer from the pool.
            // Another server may count its pad, for which each READ asked two bytes of room.
            const std::uint32_t placed = size > 7 ? 2 * size : 0;
            BOOST_CHECK_GE(change["placed_bytes"], placed);
            BOOST_CHECK_LE(change["placed_bytes"], placed + (server_is_linux() ? 0 : 4));
        }
    }
}

BOOST_FIXTURE_TEST_CASE(v4_two_reads_in_turn_find_the_end_and_then_the_data, Nfs4) {
    const std::uint32_t size = within_limit(9001);
    const Data out = pattern(size, 1);
    write(connect().get(), file, 0, out);
    for (const std::uint32_t offset : {size, 0U}) {
        Data in(size);
        BOOST_REQUIRE_EQUAL(clnt_rdma_set_destination(client.get(), in.data(), in.size()), 0);
        compound(
            1, [&](XDR* xdr) { return put_read(xdr, offset, in); },
            [&](XDR* xdr) { return get_read(xdr, in); }, size);
        BOOST_CHECK(in == (offset == 0 ? out : Data()));
    }
}

BOOST_AUTO_TEST_SUITE_END()

// These COMPOUNDs are valid, but Linux's client sends none like them, and each crashes NFS-Ganesha.
BOOST_AUTO_TEST_SUITE(linux_only)

BOOST_FIXTURE_TEST_CASE(v4_maxread_and_maxwrite_are_what_can_be_carried, Nfs4) {
    constexpr std::uint32_t wanted = size_attribute | 3U << 30;
    client = connect("maxpayload=256k,wsize=65536", 4);
    compound(
        1,
        [&](XDR* xdr) {
            return put(xdr, {op_getattr, 1, wanted});
        },
        [&](XDR* xdr) {
            return expect(xdr, {op_getattr, 0, 1, wanted, 24, 0, 0, 0, 262144, 0, 65536});
        },
        0);
}

// Not two WRITEs: Linux 6.12's server stores the second one wrongly, over TCP too.
BOOST_FIXTURE_TEST_CASE(v4_call_that_is_too_long_even_without_its_data_is_a_long_call, Nfs4) {
    client = connect("inline=1k", 4);
    const std::string long_name(250, 'n');
    scratch.populate({long_name});
    const auto detour = names(long_name);
    const auto back = names("file");
    const std::uint32_t size = within_limit(9001);
    const Data out = pattern(size, 1);
    const auto walks = [&](XDR* xdr, auto walk) {
        // NOLINTNEXTLINE(misc-redundant-expression): each call moves the stream on
        return walk(xdr, detour) && walk(xdr, detour) && walk(xdr, detour) && walk(xdr, detour) &&
               walk(xdr, back);
    };
    compound(
        5 * (back.size() + 1) + 1,
        [&](XDR* xdr) { return put_write(xdr, 0, out) && walks(xdr, put_walk); },
        [&](XDR* xdr) { return get_write(xdr, out) && walks(xdr, get_walk); }, size);
    BOOST_CHECK_EQUAL(counter(clnt_rdma_transport(client.get()), "long_calls"), 1U);
    BOOST_CHECK(scratch.own_copy("file", file) == out);
}

// Linux would give a Write chunk that an empty READ left unused to the next one. The first READ
// must be empty here: after one with data, Linux 6.12 returns wrong bytes, over TCP too.
BOOST_FIXTURE_TEST_CASE(v4_two_reads_come_in_the_reply_chunk, Nfs4) {
    const std::uint32_t size = within_limit(9001);
    const Data out = pattern(size, 1);
    write(connect().get(), file, 0, out);
    Data past_the_end(size);
    Data in(size);
    clnt_rdma_set_destination(client.get(), past_the_end.data(), past_the_end.size());
    compound(
        2, [&](XDR* xdr) { return put_read(xdr, size, past_the_end) && put_read(xdr, 0, in); },
        [&](XDR* xdr) { return get_read(xdr, past_the_end) && get_read(xdr, in); }, size);
    BOOST_CHECK(past_the_end.empty() && in == out);
    BOOST_CHECK_EQUAL(counter(transport, "write_chunks"), 0U);
    BOOST_CHECK_EQUAL(counter(transport, "long_replies"), 1U);
}

BOOST_FIXTURE_TEST_CASE(v4_write_and_read_in_one_compound_use_two_keys, Nfs4) {
    const std::uint32_t size = within_limit(20001);
    const Data out = pattern(size, 3);
    Data in(out.size());
    BOOST_REQUIRE_EQUAL(clnt_rdma_set_destination(client.get(), in.data(), in.size()), 0);
    compound(
        2, [&](XDR* xdr) { return put_write(xdr, 0, out) && put_read(xdr, 0, in); },
        [&](XDR* xdr) { return get_write(xdr, out) && get_read(xdr, in); }, size);
    BOOST_CHECK(in == out);
    const std::uint64_t keys =
        setting("STRATEGY") == "prereg" || setting("STRATEGY") == "bounce" ? 0 : 2;
    BOOST_CHECK_EQUAL(counter(transport, "registrations"), keys);
    BOOST_CHECK_EQUAL(
        counter(transport, "local_invalidations") + counter(transport, "remote_invalidations"),
        keys);
}

BOOST_AUTO_TEST_SUITE_END()

namespace {

struct Session : Nfs4 {
    static constexpr std::uint32_t callback_program = 0x40000000;

    Id session{};
    std::uint32_t sequence = 0;
    std::uint32_t status_flags = 0;
    /// Each CB_RECALL's stateid and slot sequence.
    std::vector<std::pair<Id, std::uint32_t>> recalls;

    void v41(std::uint32_t count, const Routine& operations, const Routine& results) {
        const clnt_stat status = call(
            client.get(), 1,
            [&](XDR* xdr) {
                return put(xdr, {0, 1, count}) && operations(xdr);
            },
            [&](XDR* xdr) {
                return expect(xdr, {0, 0, count}) && results(xdr);
            });
        BOOST_REQUIRE_MESSAGE(status == RPC_SUCCESS,
                              clnt_sperror(client.get(), xprtrdma_last_error()));
    }
    void in_session(std::uint32_t count, const Routine& operations, const Routine& results) {
        v41(
            count + 1,
            [&](XDR* xdr) {
                return put(xdr, {op_sequence}) && transfer(xdr, session) &&
                       put(xdr, {++sequence, 0, 0, 0}) && operations(xdr);
            },
            [&](XDR* xdr) {
                return expect(xdr, {op_sequence, 0}) && skip(xdr, 32) &&
                       (status_flags = get(xdr)) != ~0U && results(xdr);
            });
    }

    void create_session() {
        std::array<std::uint32_t, 3> id{};
        v41(
            1,
            [&](XDR* xdr) {
                return put(xdr, {op_exchange_id, 1, 2}) && put_opaque(xdr, scratch.name()) &&
                       put(xdr, {0, 0, 0});
            },
            [&](XDR* xdr) {
                const bool ok = expect(xdr, {op_exchange_id, 0});
                id = {get(xdr), get(xdr), get(xdr)};
                return ok;
            });
        constexpr std::uint32_t back_channel = 2;
        v41(
            1,
            [&](XDR* xdr) {
                return put(xdr, {op_create_session, id[0], id[1], id[2], back_channel}) &&
                       put(xdr, {0, 65536, 65536, 1024, 16, 1, 0}) &&
                       put(xdr, {0, 4000, 4000, 0, 2, 1, 0}) &&
                       put(xdr, {callback_program, 1, AUTH_NONE});
            },
            [&](XDR* xdr) {
                return expect(xdr, {op_create_session, 0}) && transfer(xdr, session) &&
                       skip(xdr, 4) && (get(xdr) & back_channel) != 0;
            });
        in_session(
            1,
            [](XDR* xdr) {
                return put(xdr, {op_reclaim_complete, 0});
            },
            [](XDR* xdr) {
                return expect(xdr, {op_reclaim_complete, 0});
            });
    }

    Id open_with_delegation(const std::string& name) {
        constexpr std::uint32_t read_and_want_delegation = 0x101;
        constexpr std::uint32_t claim_current_file = 4;
        constexpr std::uint32_t read_delegation = 1;
        const auto path = names(name);
        Id delegation{};
        in_session(
            path.size() + 2,
            [&](XDR* xdr) {
                return put_walk(xdr, path) &&
                       put(xdr, {op_open, 0, read_and_want_delegation, 0, 0, 0}) &&
                       put_opaque(xdr, name) && put(xdr, {0, claim_current_file});
            },
            [&](XDR* xdr) {
                return get_walk(xdr, path) && expect(xdr, {op_open, 0}) && skip(xdr, 16 + 20 + 4) &&
                       skip(xdr, 4UL * get(xdr)) && expect(xdr, {read_delegation}) &&
                       transfer(xdr, delegation);
            });
        return delegation;
    }

    static std::size_t serve(void* context, const void* message, std::size_t length, void* reply,
                             std::size_t room) {
        XDR in;
        XDR out;
        xdrmem_create(&in, const_cast<char*>(static_cast<const char*>(message)), length,
                      XDR_DECODE);
        xdrmem_create(&out, static_cast<char*>(reply), room, XDR_ENCODE);
        const std::uint32_t xid = get(&in);
        bool ok = expect(&in, {CALL, 2, callback_program, 1}) &&
                  put(&out, {xid, REPLY, 0, 0, 0, SUCCESS});
        if (get(&in) == 1) {
            Id id{};
            Id stateid{};
            ok = ok && expect(&in, {AUTH_NONE, 0, AUTH_NONE, 0, 0, 1}) && skip(&in, 4) &&
                 expect(&in, {2, op_cb_sequence}) && transfer(&in, id);
            const std::uint32_t number = get(&in);
            ok = ok && skip(&in, 12) && expect(&in, {0, op_cb_recall}) && transfer(&in, stateid) &&
                 put(&out, {0, 0, 2, op_cb_sequence, 0}) && transfer(&out, id) &&
                 put(&out, {number, 0, 0, 0, op_cb_recall, 0});
            static_cast<Session*>(context)->recalls.emplace_back(stateid, number);
        }
        return ok ? xdr_getpos(&out) : 0;
    }
};

}  // namespace

BOOST_FIXTURE_TEST_CASE(delegations_are_recalled_over_the_backchannel, Session) {
    BOOST_REQUIRE_EQUAL(xprtrdma_serve_callbacks(transport, callback_program, 1, serve, this), 0);
    create_session();
    const std::uint32_t credits = status_of(transport).credits;

    // The session has one slot, so the second recall shows that the server took the first answer.
    for (const std::uint32_t round : {1, 2}) {
        const std::string name = "held-" + std::to_string(round);
        scratch.populate({name});
        Id delegation = open_with_delegation(name);
        BOOST_REQUIRE_EQUAL(open(scratch.path(name).c_str(), O_WRONLY | O_NONBLOCK), -1);
        BOOST_REQUIRE_EQUAL(errno, EWOULDBLOCK);
        for (int waits = 0; recalls.size() < round && waits < 600; ++waits) {
            xprtrdma_process(transport, 100);
        }
        BOOST_REQUIRE_EQUAL(recalls.size(), round);
        BOOST_CHECK(recalls.back().first == delegation);
        BOOST_CHECK_EQUAL(recalls.back().second, round);
        BOOST_CHECK_EQUAL(status_of(transport).credits, credits);

        const auto path = names(name);
        in_session(
            path.size() + 2,
            [&](XDR* xdr) {
                return put_walk(xdr, path) && put(xdr, {op_delegreturn}) &&
                       transfer(xdr, delegation);
            },
            [&](XDR* xdr) {
                return get_walk(xdr, path) && expect(xdr, {op_delegreturn, 0});
            });
        BOOST_CHECK_EQUAL(status_flags, 0U);
        const int writer = open(scratch.path(name).c_str(), O_WRONLY);
        BOOST_CHECK_GE(writer, 0);
        close(writer);
    }
    BOOST_CHECK_GE(counter(transport, "callbacks"), 2U);
    BOOST_CHECK_EQUAL(counter(transport, "reconnects"), 0U);
    v41(
        1, [&](XDR* xdr) { return put(xdr, {op_destroy_session}) && transfer(xdr, session); },
        [](XDR* xdr) {
            return expect(xdr, {op_destroy_session, 0});
        });
}
