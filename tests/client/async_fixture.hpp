#pragma once

// A transport of the non-blocking interface, open to an echo server, and the calls made on it.

#include <poll.h>

#include <cstring>
#include <deque>

#include "tests/client/echo_server.hpp"

namespace test {

/// An echo call whose payload and destination are each in two pieces.
struct Echo {
    Echo(std::uint32_t id, std::size_t size, Procedure procedure = echo)
        : xid(id), out(pattern(size, id)), in(size) {
        const auto length = static_cast<std::uint32_t>(size);
        head = encoded([&](XDR* xdr) {
            return put(xdr,
                       {xid, CALL, 2, declared_program, 1, procedure, 0, 0, 0, 0, xid, length});
        });
    }

    int submit(xprtrdma_transport* transport, unsigned flags = 0, unsigned timeout_ms = 0) {
        static char pad[3];
        const std::size_t half = out.size() / 2;
        const iovec message[] = {{head.data(), head.size()},
                                 {out.data(), half},
                                 {out.data() + half, out.size() - half},
                                 {pad, (4 - out.size() % 4) % 4}};
        const iovec destination[] = {{in.data(), half}, {in.data() + half, in.size() - half}};
        const xprtrdma_call call{sizeof call, message, 4,    destination, 2,
                                 timeout_ms,  flags,   done, this};
        return xprtrdma_submit(transport, &call);
    }

    static void done(void* context, const xprtrdma_reply* reply) {
        Echo& self = *static_cast<Echo*>(context);
        ++self.ends;
        self.reply = *reply;
        if (self.then) {
            self.then();
        }
    }

    [[nodiscard]] bool good() const {
        // The reply's header, the word and the length are all that is left in the message.
        return ends == 1 && reply.error == 0 && reply.xid == xid && reply.results == 24 &&
               reply.position == 32 && reply.length == 32 && reply.placed == out.size() &&
               in == out;
    }

    std::uint32_t xid;
    Data head;
    Data out;
    Data in;
    int ends = 0;
    xprtrdma_reply reply{};
    std::function<void()> then;
};

struct Async {
    Async() { open(""); }
    void open(const std::string& options) {
        owner.reset(xprtrdma_open(server.address().c_str(), ("provider=iwarp," + options).c_str()));
        transport = owner.get();
        BOOST_REQUIRE_MESSAGE(transport != nullptr, xprtrdma_last_error());
    }
    Echo& make_call(std::size_t size, Procedure procedure = echo) {
        return calls.emplace_back(xprtrdma_next_xid(transport), size, procedure);
    }
    Echo& start(std::size_t size, unsigned flags = 0, unsigned timeout_ms = 0) {
        BOOST_REQUIRE_EQUAL(make_call(size).submit(transport, flags, timeout_ms), 0);
        return calls.back();
    }
    /// As an application's own event loop would: only when the descriptor says so.
    const Echo& finish(const Echo& call) const {
        while (call.ends == 0) {
            pollfd watched{xprtrdma_fd(transport), POLLIN, 0};
            BOOST_REQUIRE_EQUAL(poll(&watched, 1, 60'000), 1);
            BOOST_REQUIRE_GE(xprtrdma_process(transport, 0), 0);
        }
        return call;
    }
    [[nodiscard]] bool all_good() const {
        return std::all_of(calls.begin(), calls.end(),
                           [&](const Echo& call) { return finish(call).good(); });
    }

    EchoServer server;
    std::deque<Echo> calls;
    Transport owner;
    xprtrdma_transport* transport = nullptr;
};

}  // namespace test
