#pragma once

// Submits NFS calls as an application does, to a scripted server with the habits of a real one.

#include <netinet/in.h>

#include <algorithm>
#include <boost/test/unit_test.hpp>

#include "rpc/client/submission.hpp"
#include "tests/xprt/server.hpp"
#include "xprt/requester/transport.hpp"

namespace model::nfs_calls {

inline constexpr std::array all_servers{linux_nfsd, ganesha, vitastor, chimera, illumos, freebsd};
inline constexpr std::uint32_t nfs = 100003;
inline constexpr std::uint32_t undeclared = 0x20049012;

/// A call, and the results that the server is to answer it with.
struct Rpc {
    std::uint32_t program = nfs;
    std::uint32_t version = 3;
    std::uint32_t procedure = 0;
    Data arguments{};
    Results results{};
};

inline Rpc read3(std::uint32_t asked, std::uint32_t given) {
    return {nfs,
            3,
            6,
            opaque(8) + words({0, 0, asked}),
            {words({0, 0, given, 1, given}), pattern<Data>(given), {}}};
}

/// A READ and then a GETATTR, of the size or else of the owner, whose bound is over 1 KiB.
inline Rpc read4(std::uint32_t asked, std::uint32_t given, bool owner = false) {
    const Data bitmap = owner ? words({2, 0, 1 << 4}) : words({1, 1 << 4});
    return {nfs,
            4,
            1,
            words({0, 0, 2, 25, 0, 0, 0, 0, 0, 0, asked, 9}) + bitmap,
            {words({0, 0, 2, 25, 0, 1, given}), pattern<Data>(given),
             words({9, 0}) + bitmap + words({8, 4, 0x726f6f74})}};
}

inline Rpc write3(std::uint32_t length) {
    return {nfs, 3, 7, opaque(8) + words({0, 0, length, 2}) + opaque(length), {words({0}), {}, {}}};
}

inline Rpc unbounded(std::uint32_t call_bytes, std::uint32_t reply_bytes) {
    return {undeclared, 1, 1, opaque(call_bytes), {opaque(reply_bytes), {}, {}}};
}

/// Where a result goes: nowhere in particular, or `length` bytes in pieces with gaps between them.
struct Destination {
    std::size_t length = 0;
    std::size_t pieces = 1;
    bool in_dmabuf = false;
};

inline Data accepted_header() {
    return words({1, 0, 0, 0, 0});
}

inline int copy_and_count(void* count, void* to, const void* from, std::size_t length) {
    *static_cast<std::size_t*>(count) += length;
    std::memcpy(to, from, length);
    return 0;
}

class Mount : xprt::Upper {
public:
    Mount(const Habits& habits, const std::string& options = "")
        : options_(rpc::parse_options(options.c_str())) {
        fabric_.allows_standing_keys = may_use_standing_keys(options_.transport.memory);
        server.habits = habits;
        server.grant = habits.grant;
        server.has_length_words = true;
        server.on_call = [this](const Link&, const Message& call) { sent.push_back(call); };
        if (habits.announced_kib > 0) {
            fabric_.private_data = Server::private_data(habits.announced_kib, habits.announced_kib);
        }
        const sockaddr_in address{AF_INET, htons(1), {htonl(INADDR_LOOPBACK)}, {}};
        const xprt::RoutePlan paths{{{Address(reinterpret_cast<const sockaddr*>(&address)), {}}}};
        transport.emplace(options_.transport, paths,
                          process_.server_memory(options_.transport.memory),
                          xprt::Transport::Environment{fabric_, clock_, wakeup_, *this});
        settle();
    }
    ~Mount() override { transport->close(); }

    /// Returns the call's errno. If that is 0, the application has got exactly the results.
    int call(const Rpc& rpc, Destination destination = {},
             xprt::Resend resend = xprt::Resend::transport, const xprt::History& history = {}) {
        sent.clear();
        const std::uint32_t xid = ++xid_;
        const Data head = words({xid, 0, 2, rpc.program, rpc.version, rpc.procedure, 0, 0, 0, 0});
        const std::array message{as_iovec(head), as_iovec(rpc.arguments)};
        Results results{words({xid}) + reply_header + rpc.results.head, rpc.results.item,
                        rpc.results.tail};
        server.program = [&](const Data& arrived) {
            MUST(arrived == head + rpc.arguments);
            return results;
        };
        Data memory(destination.length + destination.pieces);
        std::vector<iovec> pieces;
        for (std::size_t i = 0; i < destination.pieces && destination.length > 0; ++i) {
            const std::size_t from = destination.length * i / destination.pieces;
            pieces.push_back(
                {&memory[from + i], destination.length * (i + 1) / destination.pieces - from});
        }
        transport->register_memory(
            {memory, destination.in_dmabuf ? std::make_shared<Descriptor>() : nullptr});

        if (destination.in_dmabuf) {
            transport->memory().server().set_dmabuf_copy(memory.data(), dmabuf_copy);
        }

        submission.history = history;
        submission.prepare_with_dmabufs(
            {sizeof(xprtrdma_call), message.data(), message.size(), pieces.data(), pieces.size(), 0,
             0, [](void*, const xprtrdma_reply*) {}, nullptr},
            resend, bindings_, options_, rpc::PayloadLimit(options_),
            rpc::Dmabufs(transport->memory().registry()));
        error_.reset();
        BOOST_REQUIRE_EQUAL(transport->submit(submission, false), 0);
        for (int turn = 0; !error_; ++turn) {
            BOOST_REQUIRE_LT(turn, 100);
            serve();
        }
        transport->deregister_memory(memory.data());
        if (error_ == 0) {
            Data placed(placed_);
            Scatter(pieces).slice(0, placed_).copy_to(placed.data());
            BOOST_CHECK(placed == (pieces.empty() ? Data{} : results.item));
            BOOST_CHECK(reply_ ==
                        (pieces.empty() ? results.with_item(Pad::right) : results.without_item()));
        }
        return error_.value_or(-1);
    }

    [[nodiscard]] bool says(const char* words) const { return text.find(words) != text.npos; }
    [[nodiscard]] std::uint64_t copied() const { return transport->counters().copied_bytes; }

    Server server;
    /// Changes each reply before it is sent.
    std::function<void(Message&)> change;
    /// What follows each reply's XID.
    Data reply_header = accepted_header();
    mr::DmabufCopy dmabuf_copy;
    /// Every try of the last call, and the text of its error.
    std::vector<Message> sent;
    std::string text;
    rpc::Submission submission;

private:
    void settle() {
        do {
            for (Link* link : fabric_.links) {
                while (link->work() || link->acknowledge()) {
                }
            }
            transport->process(false);
        } while (clock_.due <= clock_.time || wakeup_.requested() ||
                 std::ranges::any_of(fabric_.links, [](Link* link) {
                     return link->work() || link->acknowledge();
                 }));
    }
    /// Answers a call, or else lets time pass.
    void serve() {
        settle();
        if (server.calls.empty()) {
            clock_.time = error_ ? clock_.time : clock_.due;
        } else if (const Server::Call call = server.take(); change) {
            Message reply = server.run(call);
            change(reply);
            server.lie(*call.link, reply.encode());
        } else {
            server.answer(call);
        }
        settle();
    }
    void complete(xprt::Call& call) noexcept override {
        call.holds.release();
        const xprtrdma_reply reply = submission.conclude(transport->own_counters().copied_bytes);
        const auto* start = static_cast<const std::byte*>(reply.message);
        reply_.assign(start, start + reply.length);
        placed_ = reply.placed;
        error_ = reply.error;
        text = reply.error_text;
    }
    void recycle(xprt::Call& /*call*/) noexcept override {}
    std::size_t answer(Bytes /*call*/, MutableBytes /*reply*/) noexcept override { return 0; }

    rpc::Options options_;
    rpc::Bindings bindings_;
    Clock clock_;
    Fabric fabric_{server};
    Process process_{fabric_, clock_};
    Wakeup wakeup_;
    std::uint32_t xid_ = 0;
    std::optional<int> error_;
    Data reply_;
    std::size_t placed_ = 0;

public:
    std::optional<xprt::Transport> transport;
};

}  // namespace model::nfs_calls
