#pragma once

// Just enough of an NFSv4.1 and 4.2 client to keep a session (RFC 8881 §2.10).

#include <unistd.h>

#include <deque>

#include "tests/nfsd/nfs4.hpp"

namespace test {

struct Session : Nfs4 {
    static constexpr std::uint32_t callback_program = 0x40000000;
    static constexpr std::uint32_t slots = 12;

    /// One COMPOUND on the non-blocking interface.
    struct Pending {
        Data message;
        /// Where a READ's data is placed.
        Data destination;
        bool done = false;
        std::string error;
        /// The COMPOUND's results, from its status on.
        Data results;
    };

    std::uint32_t minor_version = 1;
    Id session{};
    std::array<std::uint32_t, slots> sequences{};
    std::uint32_t status_flags = 0;
    /// The longest call and the longest reply, as CREATE_SESSION's reply gave them.
    std::array<std::uint32_t, 2> longest{};
    std::deque<Pending> pending;

    /// Closing the transport completes calls, so it goes before `pending`.
    ~Session() { client.reset(); }

    void reconnect(const std::string& options) {
        client = connect(options, 4);
        transport = clnt_rdma_transport(client.get());
    }

    // ---- Through the CLIENT, in slot 0 ----

    void outside_session(std::uint32_t count, const Routine& operations, const Routine& results) {
        std::uint32_t nfs_status = 0;
        const clnt_stat status = call(
            client.get(), 1,
            [&](XDR* xdr) {
                return put(xdr, {0, minor_version, count}) && operations(xdr);
            },
            [&](XDR* xdr) {
                nfs_status = get(xdr);
                return expect(xdr, {0, count}) && results(xdr);
            });
        BOOST_REQUIRE_MESSAGE(nfs_status == 0, "the COMPOUND's status is " << nfs_status);
        BOOST_REQUIRE_MESSAGE(status == RPC_SUCCESS,
                              clnt_sperror(client.get(), xprtrdma_last_error()));
    }
    void in_session(std::uint32_t count, const Routine& operations, const Routine& results) {
        ++sequences[0];
        outside_session(
            count + 1, [&](XDR* xdr) { return put_sequence(xdr, 0, false) && operations(xdr); },
            [&](XDR* xdr) { return get_sequence(xdr) && results(xdr); });
    }
    /// Runs `count` operations on the file, and requires that their results end the reply.
    void on_file(std::uint32_t count, const Routine& operations, const Routine& results) {
        const auto path = names("file");
        in_session(
            path.size() + 1 + count,
            [&](XDR* xdr) { return put_walk(xdr, path) && operations(xdr); },
            [&](XDR* xdr) { return get_walk(xdr, path) && results(xdr) && get(xdr) == ~0U; });
    }

    /// Proposes calls and replies of 16 MiB, which is more than any Linux takes.
    void create_session() {
        const std::string owner = scratch.name() + std::to_string(++sessions_made_);
        std::array<std::uint32_t, 3> id{};
        outside_session(
            1,
            [&](XDR* xdr) {
                return put(xdr, {op_exchange_id, 1, 2}) && put_opaque(xdr, owner) &&
                       put(xdr, {0, 0, 0});
            },
            [&](XDR* xdr) {
                const bool ok = expect(xdr, {op_exchange_id, 0});
                id = {get(xdr), get(xdr), get(xdr)};
                return ok;
            });
        constexpr std::uint32_t back_channel = 2;
        outside_session(
            1,
            [&](XDR* xdr) {
                return put(xdr, {op_create_session, id[0], id[1], id[2], back_channel}) &&
                       put(xdr, {0, 16 * mib, 16 * mib, 1024, 16, slots, 0}) &&
                       put(xdr, {0, 4000, 4000, 0, 2, 1, 0}) &&
                       put(xdr, {callback_program, 1, AUTH_NONE});
            },
            [&](XDR* xdr) {
                const bool ok = expect(xdr, {op_create_session, 0}) && transfer(xdr, session) &&
                                skip(xdr, 4) && (get(xdr) & back_channel) != 0 && skip(xdr, 4);
                longest = {get(xdr), get(xdr)};
                return ok && skip(xdr, 8) && expect(xdr, {slots});
            });
        sequences = {};
        in_session(
            1,
            [](XDR* xdr) {
                return put(xdr, {op_reclaim_complete, 0});
            },
            [](XDR* xdr) {
                return expect(xdr, {op_reclaim_complete, 0});
            });
    }
    void destroy_session() {
        outside_session(
            1, [&](XDR* xdr) { return put(xdr, {op_destroy_session}) && transfer(xdr, session); },
            [](XDR* xdr) {
                return expect(xdr, {op_destroy_session, 0});
            });
    }

    // ---- Through the non-blocking interface ----

    Pending& start(std::uint32_t count, const Routine& operations, std::size_t room = 0,
                   std::size_t destination = 0) {
        Pending& call = pending.emplace_back();
        call.message = encoded(
            [&](XDR* xdr) {
                return put(xdr, {xprtrdma_next_xid(transport), CALL, 2, NFS_PROGRAM, 4, 1}) &&
                       put(xdr, {AUTH_SYS, 20, 0, 0, getuid(), getgid(), 0, AUTH_NONE, 0}) &&
                       put(xdr, {0, minor_version, count}) && operations(xdr);
            },
            room + 1024);
        call.destination.resize(destination);
        submit(call);
        return call;
    }
    /// One operation on the object at `path`, with the slot's next sequence number.
    Pending& start_in_slot(std::uint32_t slot, bool cached, const std::vector<std::string>& path,
                           const Routine& operation, std::size_t room = 0,
                           std::size_t destination = 0) {
        ++sequences.at(slot);
        return start(
            path.size() + 3,
            [&](XDR* xdr) {
                return put_sequence(xdr, slot, cached) && put_walk(xdr, path) && operation(xdr);
            },
            room, destination);
    }
    /// Returns the COMPOUND's status. NFS4ERR_DELAY says that the slot's call is still running, so
    /// the call is then sent again.
    std::uint32_t status_of_reply(Pending& call) {
        constexpr std::uint32_t delay = 10008;
        for (int tries = 0;; ++tries) {
            process_until([&] { return call.done; });
            BOOST_REQUIRE_MESSAGE(call.error.empty(), call.error);
            std::uint32_t status = 0;
            decode(call, [&](XDR* xdr) { return (status = get(xdr)) != ~0U; });
            if (status != delay || tries == 100) {
                return status;
            }
            usleep(100'000);
            submit(call);
        }
    }
    void finish_in_slot(Pending& call, const std::vector<std::string>& path,
                        const Routine& result) {
        BOOST_REQUIRE_EQUAL(status_of_reply(call), 0U);
        decode(call, [&](XDR* xdr) {
            return skip(xdr, 12) && get_sequence(xdr) && get_walk(xdr, path) && result(xdr);
        });
    }
    /// The limit only keeps a broken build from hanging.
    void process_until(const std::function<bool()>& enough) const {
        const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(120);
        while (!enough()) {
            BOOST_REQUIRE_MESSAGE(std::chrono::steady_clock::now() < limit,
                                  "stuck: " << status_of(transport).last_error);
            BOOST_REQUIRE_GE(xprtrdma_process(transport, 100), 0);
        }
    }

private:
    bool put_sequence(XDR* xdr, std::uint32_t slot, bool cached) {
        return put(xdr, {op_sequence}) && transfer(xdr, session) &&
               put(xdr, {sequences.at(slot), slot, slots - 1, cached ? 1U : 0U});
    }
    bool get_sequence(XDR* xdr) {
        return expect(xdr, {op_sequence, 0}) && skip(xdr, 32) && (status_flags = get(xdr)) != ~0U;
    }

    void submit(Pending& call) const {
        call.done = false;
        const iovec message{call.message.data(), call.message.size()};
        const iovec destination{call.destination.data(), call.destination.size()};
        const xprtrdma_call given{sizeof given, &message, 1, &destination, 1, 0, 0, keep, &call};
        BOOST_REQUIRE_MESSAGE(xprtrdma_submit(transport, &given) == 0, xprtrdma_last_error());
    }
    static void keep(void* context, const xprtrdma_reply* reply) {
        Pending& call = *static_cast<Pending*>(context);
        call.done = true;
        if (reply->error != 0 || reply->results == 0) {
            call.error = std::string("the call failed: ") + reply->error_text;
            return;
        }
        const auto* const message = static_cast<const char*>(reply->message);
        call.results.assign(message + reply->results, message + reply->length);
    }
    static void decode(Pending& call, const Routine& results) {
        XDR xdr;
        xdrmem_create(&xdr, call.results.data(), call.results.size(), XDR_DECODE);
        BOOST_REQUIRE(results(&xdr));
    }

    unsigned sessions_made_ = 0;
};

}  // namespace test
