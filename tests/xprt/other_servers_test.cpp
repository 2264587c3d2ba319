// NFS calls, as an application submits them, to a server with the habits of each real one.

#include <netinet/in.h>

#include <algorithm>
#include <boost/test/unit_test.hpp>

#include "rpc/client/submission.hpp"
#include "tests/xprt/server.hpp"
#include "xprt/requester/transport.hpp"

using namespace model;

namespace {

constexpr std::array all_servers{linux_nfsd, ganesha, vitastor, chimera, illumos, freebsd};
constexpr std::uint32_t nfs = 100003;
constexpr std::uint32_t undeclared = 0x20049012;

/// A call, and the results that the server is to answer it with.
struct Rpc {
    std::uint32_t program = nfs;
    std::uint32_t version = 3;
    std::uint32_t procedure = 0;
    Data arguments{};
    Results results{};
};

Rpc read3(std::uint32_t asked, std::uint32_t given) {
    return {nfs,
            3,
            6,
            opaque(8) + words({0, 0, asked}),
            {words({0, 0, given, 1, given}), pattern<Data>(given), {}}};
}

/// A READ and then a GETATTR, of the size or else of the owner, whose bound is over 1 KiB.
Rpc read4(std::uint32_t asked, std::uint32_t given, bool owner = false) {
    const Data bitmap = owner ? words({2, 0, 1 << 4}) : words({1, 1 << 4});
    return {nfs,
            4,
            1,
            words({0, 0, 2, 25, 0, 0, 0, 0, 0, 0, asked, 9}) + bitmap,
            {words({0, 0, 2, 25, 0, 1, given}), pattern<Data>(given),
             words({9, 0}) + bitmap + words({8, 4, 0x726f6f74})}};
}

Rpc write3(std::uint32_t length) {
    return {nfs, 3, 7, opaque(8) + words({0, 0, length, 2}) + opaque(length), {words({0}), {}, {}}};
}

Rpc unbounded(std::uint32_t call_bytes, std::uint32_t reply_bytes) {
    return {undeclared, 1, 1, opaque(call_bytes), {opaque(reply_bytes), {}, {}}};
}

/// Where a result goes: nowhere in particular, or `length` bytes in pieces with gaps between them.
struct Destination {
    std::size_t length = 0;
    std::size_t pieces = 1;
    bool in_dmabuf = false;
};

Data accepted_header() {
    return words({1, 0, 0, 0, 0});
}

int copy_and_count(void* count, void* to, const void* from, std::size_t length) {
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

}  // namespace

BOOST_AUTO_TEST_SUITE(other_servers)

BOOST_AUTO_TEST_CASE(every_length_is_read_from_every_server) {
    for (const Habits& habits : all_servers) {
        for (const char* strategy :
             {"strategy=frwr", "strategy=fmr", "strategy=prereg", "strategy=bounce"}) {
            Mount mount(habits, strategy);
            for (const std::uint32_t length :
                 {0, 1, 2, 3, 4, 101, 102, 103, 9000, 9001, 9002, 9003}) {
                // The whole file, and then a READ that the end of the file cuts short.
                for (const std::uint32_t asked : {length, length + 100, 16384U}) {
                    BOOST_TEST_INFO_SCOPE(habits.name << ", " << length << " of " << asked);
                    for (const Rpc& rpc :
                         {read3(asked, length), read4(asked, length), read4(asked, length, true)}) {
                        BOOST_CHECK_MESSAGE(mount.call(rpc) == 0, mount.text);
                        BOOST_CHECK_MESSAGE(mount.call(rpc, {asked}) == 0, mount.text);
                    }
                }
            }
            BOOST_CHECK_EQUAL(mount.transport->counters().rdma_errors, 0);
        }
    }
}

BOOST_AUTO_TEST_CASE(any_pad_up_to_three_bytes_is_accepted_wherever_it_is) {
    Mount mount(linux_nfsd);
    for (std::uint32_t pad = 0; pad < 4; ++pad) {
        for (const std::uint32_t length : {100, 101, 102, 103}) {
            for (const std::size_t room : {0, 16384}) {
                const Rpc rpc = read4(16384, length);
                const auto tail = static_cast<std::ptrdiff_t>(rpc.results.tail.size());
                const auto add_inline = [&](Message& reply, const Data& bytes) {
                    const Data all = bytes + Data(pad, std::byte{0xee});
                    reply.body.insert(reply.body.end() - tail, all.begin(), all.end());
                };
                for (const auto& change : std::vector<std::function<void(Message&)>>{
                         [&](Message& reply) { reply.writes[0][0].length += pad; },
                         [&](Message& reply) { add_inline(reply, {}); },
                         [&](Message& reply) {
                             reply.writes[0][0].length = 0;
                             add_inline(reply, rpc.results.item);
                         }}) {
                    mount.change = change;
                    BOOST_CHECK_MESSAGE(mount.call(rpc, {room}) == 0, mount.text);
                }
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(data_that_is_short_or_too_long_is_an_error_that_says_which) {
    Mount mount(linux_nfsd);
    for (const bool has_destination : {false, true}) {
        const auto fails = [&](std::uint32_t asked, const char* words, void (*change)(Message&)) {
            mount.change = change;
            BOOST_CHECK_EQUAL(mount.call(read3(asked, 100), {has_destination ? asked : 0}), EPROTO);
            BOOST_CHECK_MESSAGE(mount.says(words), mount.text);
        };
        const char* const shorter = "shorter than its length word";
        fails(9000, shorter, [](Message& reply) { reply.writes[0][0].length = 99; });
        fails(9000, shorter, [](Message& reply) { reply.writes[0][0].length = 0; });
        fails(100, shorter, [](Message& reply) { reply.body.pop_back(); });
        fails(100, shorter, [](Message& reply) { reply.body.resize(reply.body.size() - 4); });
        const char* const beyond = "beyond what was offered";
        fails(9000, beyond, [](Message& reply) { reply.writes[0][0].length = 9001; });
        fails(9000, beyond, [](Message& reply) { store32(&reply.body[40], 9001); });
        fails(9000, "longer than its length word",
              [](Message& reply) { reply.writes[0][0].length = 104; });
    }
    mount.change = nullptr;
    BOOST_CHECK_EQUAL(mount.call(read3(100, 101), {100}), EPROTO);
    BOOST_CHECK_MESSAGE(mount.says("beyond what was offered"), mount.text);
}

BOOST_AUTO_TEST_CASE(read_with_no_destination_gets_a_write_chunk_and_is_not_copied) {
    for (const Habits& habits : all_servers) {
        Mount mount(habits);
        for (const Rpc& rpc : {read3(mib, mib), read4(mib, mib), read3(mib - 1, 70003)}) {
            BOOST_CHECK_EQUAL(mount.call(rpc), 0);
            const Message& call = mount.sent.at(0);
            BOOST_CHECK(!call.reply && call.writes.at(0).size() == 1);
            BOOST_CHECK_EQUAL(total(call.writes[0]), mib);
        }
        BOOST_CHECK_EQUAL(mount.copied(), 0);
    }
}

BOOST_AUTO_TEST_CASE(reply_beyond_its_bound_is_still_joined_with_its_data_if_it_fits) {
    Mount mount(linux_nfsd);
    Rpc rpc = read4(mib, mib);
    rpc.results.tail = rpc.results.tail + pattern<Data>(3700);
    BOOST_CHECK_MESSAGE(mount.call(rpc) == 0, mount.text);
    // The buffer is a page longer than the data. A larger page has room for both these replies.
    const bool tight = page_size() == 4 * kib;
    BOOST_CHECK_EQUAL(mount.copied(), tight ? mib : 0);
    Mount roomy(vitastor, "inline=8k");
    rpc.results.tail = rpc.results.tail + pattern<Data>(1000);
    BOOST_CHECK_EQUAL(roomy.call(rpc), tight ? EPROTO : 0);
}

BOOST_AUTO_TEST_CASE(pad_has_room_wherever_that_costs_no_copy) {
    const auto offered = [](const Habits& habits, Destination destination) {
        Mount mount(habits);
        BOOST_CHECK_EQUAL(mount.call(read3(9001, 9001), destination), 0);
        BOOST_CHECK_EQUAL(mount.copied(), destination.pieces > 16 ? 9001 : 0);
        std::string lengths;
        for (const Piece& piece : mount.sent.at(0).writes.at(0)) {
            lengths += std::to_string(piece.length) + " ";
        }
        return lengths;
    };
    for (const Habits& habits : all_servers) {
        BOOST_CHECK_EQUAL(offered(habits, {}), "9004 ");
        BOOST_CHECK_EQUAL(offered(habits, {10000}), "9004 ");
        BOOST_CHECK_EQUAL(offered(habits, {9001, 17}), "9004 ");
        BOOST_CHECK_EQUAL(offered(habits, {9001}), habits.announced_kib > 0 ? "9001 " : "9001 4 ");
    }
}

BOOST_AUTO_TEST_CASE(longest_default_reply_fits_with_no_segment_over_1_mib) {
    constexpr std::uint32_t longest = mib + 4 * kib - 28;
    Mount mount(ganesha);
    BOOST_CHECK_EQUAL(mount.call(unbounded(0, longest)), 0);
    const Pieces chunk = mount.sent.at(0).pieces();
    BOOST_CHECK(chunk.size() == 2 && chunk[0].length == mib && chunk[0].handle == chunk[1].handle);

    // A reply that is too long teaches nothing about segments.
    BOOST_CHECK_EQUAL(mount.call(unbounded(0, longest + 1)), EMSGSIZE);
    BOOST_CHECK_EQUAL(Mount(ganesha, "resend").call(unbounded(0, longest + 1)), EMSGSIZE);
    BOOST_CHECK_EQUAL(mount.call(unbounded(0, longest)), 0);
    BOOST_CHECK_EQUAL(Mount(ganesha, "maxreply=4100k").call(unbounded(0, 4 * mib)), 0);

    Mount raised(linux_nfsd, "maxpayload=2m");
    BOOST_CHECK_EQUAL(raised.call(unbounded(0, longest)), 0);
    BOOST_CHECK_EQUAL(raised.sent.at(0).pieces().size(), 1);
}

BOOST_AUTO_TEST_CASE(long_call_is_one_segment) {
    for (const char* options :
         {"strategy=frwr", "strategy=fmr", "strategy=prereg", "strategy=bounce"}) {
        Mount mount(illumos, options);
        for (const std::uint32_t length : {2000U, 300001U, 1U << 20}) {
            BOOST_CHECK_EQUAL(mount.call(unbounded(length, 0)), 0);
            BOOST_CHECK(mount.sent.at(0).proc == rdma_nomsg && mount.sent[0].reads.size() == 1);
        }
    }
}

BOOST_AUTO_TEST_CASE(refused_segments_are_tried_once_more_as_one_and_that_is_remembered) {
    Mount mount(vitastor);
    BOOST_CHECK_EQUAL(mount.call(read3(9000, 9000), {9000, 3}), 0);
    BOOST_REQUIRE_EQUAL(mount.sent.size(), 2);
    BOOST_CHECK(mount.sent[0].writes.at(0).size() == 3 && mount.sent[1].writes.at(0).size() == 1);
    BOOST_CHECK_EQUAL(mount.call(read3(9000, 9000), {9000, 3}), 0);
    BOOST_CHECK_EQUAL(mount.sent.size(), 1);
    const Counters counters = mount.transport->counters();
    BOOST_CHECK(counters.rdma_errors == 1 && counters.resends == 1 && counters.connects == 1);

    Habits one_of_each = linux_nfsd;
    one_of_each.most_other_segments = 1;
    BOOST_CHECK_EQUAL(Mount(one_of_each, "resend").call(unbounded(0, 9000)), 0);
}

BOOST_AUTO_TEST_CASE(one_false_refusal_does_not_keep_later_replies_to_one_segment) {
    for (const auto resend : {xprt::Resend::transport, xprt::Resend::nobody}) {
        Habits fickle = linux_nfsd;
        fickle.most_write_segments = 1;
        Mount mount(fickle, "resend");
        BOOST_CHECK_EQUAL(mount.call(read3(9000, 9000), {9000, 3}), 0);
        mount.server.habits = linux_nfsd;

        // Only a call that gets no second try fails, and only once.
        const Rpc long_reply = unbounded(0, mib + 100);
        BOOST_CHECK_EQUAL(mount.call(long_reply, {}, resend),
                          resend == xprt::Resend::nobody ? EMSGSIZE : 0);
        BOOST_CHECK_EQUAL(mount.call(long_reply, {}, resend), 0);
        BOOST_CHECK_EQUAL(mount.sent.size(), 1);
    }
}

BOOST_AUTO_TEST_CASE(reply_too_long_for_a_server_of_single_segments_is_tried_twice) {
    Habits one_of_each = linux_nfsd;
    one_of_each.most_other_segments = 1;
    Mount mount(one_of_each, "resend");
    BOOST_CHECK_EQUAL(mount.call(unbounded(0, 9000)), 0);
    BOOST_CHECK_EQUAL(mount.call(unbounded(0, mib + 100)), EMSGSIZE);
    BOOST_CHECK_EQUAL(mount.sent.size(), 2);
    BOOST_CHECK_EQUAL(mount.call(unbounded(0, 9000)), 0);
    BOOST_CHECK_EQUAL(mount.sent.size(), 1);
}

BOOST_AUTO_TEST_CASE(second_refusal_ends_the_call_and_is_not_remembered) {
    Habits refuses_all = linux_nfsd;
    refuses_all.most_write_segments = 0;
    Mount mount(refuses_all);
    for (int call = 0; call < 2; ++call) {
        BOOST_CHECK_EQUAL(mount.call(read3(9000, 9000), {9000, 3}), EMSGSIZE);
        BOOST_CHECK_EQUAL(mount.sent.size(), 2);
    }
}

BOOST_AUTO_TEST_CASE(refused_call_is_tried_again_only_by_whoever_may_resend_it) {
    Mount mount(vitastor);
    const Rpc rpc = read3(9000, 9000);
    BOOST_CHECK_EQUAL(mount.call(rpc, {9000, 3}, xprt::Resend::nobody), EMSGSIZE);
    BOOST_CHECK(mount.sent.size() == 1 && mount.says("in one piece"));
    mount.call(rpc, {9000, 3}, xprt::Resend::upper);
    BOOST_CHECK(mount.sent.size() == 1 && mount.submission.handed_back());
    const xprt::History history = mount.submission.history;
    BOOST_CHECK_EQUAL(mount.call(rpc, {9000, 3}, xprt::Resend::upper, history), 0);
}

BOOST_AUTO_TEST_CASE(unanswered_long_call_names_the_option_that_avoids_it) {
    const Rpc long_name{nfs, 3, 8, opaque(8) + opaque(2000), {words({0}), {}, {}}};
    Mount mount(chimera, "soft");
    BOOST_CHECK_EQUAL(mount.call(long_name), ETIMEDOUT);
    BOOST_CHECK_MESSAGE(mount.says("peer_inline=4k"), mount.text);
    BOOST_CHECK_EQUAL(Mount(chimera, "peer_inline=4k").call(long_name), 0);

    // What a server says of itself overrides the option.
    Mount small({.announced_kib = 1}, "peer_inline=4k");
    BOOST_CHECK_EQUAL(small.call(long_name), 0);
    BOOST_CHECK_EQUAL(small.sent.at(0).proc, rdma_nomsg);
}

BOOST_AUTO_TEST_CASE(peer_inline_makes_room_for_the_replies_of_a_server_that_announces_nothing) {
    Mount mount({.announced_kib = 0, .unannounced_size = 16 * kib}, "inline=16k,peer_inline=16k");
    BOOST_CHECK_EQUAL(mount.call(read3(12'000, 12'000), {12'000}), 0);
    BOOST_CHECK(mount.sent.at(0).pieces().empty());
}

BOOST_AUTO_TEST_CASE(freebsd_takes_the_longest_write_and_drops_a_longer_read_list) {
    Mount mount(freebsd);
    BOOST_CHECK_EQUAL(mount.call(write3(mib)), 0);
    BOOST_CHECK_EQUAL(mount.call(write3(mib - 1)), 0);
    BOOST_CHECK_EQUAL(mount.transport->counters().connects, 1);
    BOOST_CHECK_EQUAL(mount.call(unbounded(mib, 0)), ECONNRESET);
    BOOST_CHECK_EQUAL(mount.call(write3(mib)), 0);
}

BOOST_AUTO_TEST_CASE(a_dmabuf_is_filled_by_every_server_and_only_what_comes_inline_is_copied) {
    // FreeBSD's 1024 bytes hold its own header of 28, the RPC header of 24 and 20 of results.
    constexpr std::uint32_t longest_inline = 952;
    for (const Habits& habits : all_servers) {
        for (const std::size_t pieces : {1, habits.most_write_segments > 1 ? 3 : 1}) {
            Mount mount(habits);
            std::size_t by_function = 0;
            mount.dmabuf_copy = {copy_and_count, &by_function};
            for (const std::uint32_t length :
                 {0U, 1U, 2U, 4U, longest_inline, longest_inline + 1, 1499U}) {
                BOOST_TEST_INFO_SCOPE(habits.name << ", " << length);
                by_function = 0;
                const std::uint64_t before = mount.copied();
                BOOST_CHECK_EQUAL(mount.call(read3(1500, length), {1500, pieces, true}), 0);
                const bool came_inline = habits.always_inline > 0 && length <= longest_inline;
                BOOST_CHECK_EQUAL(by_function, came_inline ? length : 0);
                BOOST_CHECK_EQUAL(mount.copied() - before, by_function);
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(a_result_in_the_reply_chunk_reaches_a_dmabuf) {
    // The owner's name calls for a Reply chunk, and Ganesha then ignores the Write chunk.
    Mount mount(ganesha);
    std::size_t by_function = 0;
    mount.dmabuf_copy = {copy_and_count, &by_function};
    BOOST_CHECK_EQUAL(mount.call(read4(100'000, 99'999, true), {100'000, 2, true}), 0);
    BOOST_CHECK_EQUAL(by_function, 99'999U);
}

BOOST_AUTO_TEST_CASE(an_inline_result_fails_the_call_if_nothing_can_copy_it_to_the_dmabuf) {
    Mount mount(freebsd);
    BOOST_CHECK_EQUAL(mount.call(read3(5000, 100), {5000, 1, true}), EPROTO);
    BOOST_CHECK_MESSAGE(mount.says("with xprtrdma_set_dmabuf_copy"), mount.text);
    BOOST_CHECK_EQUAL(mount.call(read3(5000, 0), {5000, 1, true}), 0);
    mount.dmabuf_copy.function = [](void*, void*, const void*, std::size_t) { return 201; };
    BOOST_CHECK_EQUAL(mount.call(read3(5000, 100), {5000, 1, true}), EIO);
    BOOST_CHECK_MESSAGE(mount.says("returned 201"), mount.text);
    BOOST_CHECK_EQUAL(mount.copied(), 0U);
}

BOOST_AUTO_TEST_CASE(a_rejected_call_has_no_error_and_a_text_that_says_why) {
    // What follows the XID, from RFC 5531 §9.
    const std::vector<std::pair<Data, const char*>> replies{
        {words({1, 0, 0, 0, 1}), "PROG_UNAVAIL"},
        {words({1, 0, 6, 5, 7, 7, 2, 4, 9}), "versions 4 to 9 of that program (PROG_MISMATCH)"},
        {words({1, 0, 0, 0, 3}), "PROC_UNAVAIL"},
        {words({1, 0, 0, 0, 4}), "GARBAGE_ARGS"},
        {words({1, 0, 0, 0, 5}), "SYSTEM_ERR"},
        {words({1, 1, 0, 3, 4}), "versions 3 to 4 of RPC (RPC_MISMATCH)"},
        {words({1, 1, 1, 1}), "AUTH_BADCRED"},
        {words({1, 1, 1, 2}), "AUTH_REJECTEDCRED"},
        {words({1, 1, 1, 3}), "AUTH_BADVERF"},
        {words({1, 1, 1, 4}), "AUTH_REJECTEDVERF"},
        {words({1, 1, 1, 5}), "AUTH_TOOWEAK"},
        {words({1, 1, 1, 7}), "authentication failed"},
        {words({1, 1, 1, 13}), "RPCSEC_GSS_CREDPROBLEM"},
        {words({1, 1, 1, 14}), "RPCSEC_GSS_CTXPROBLEM"},
        {words({1, 0, 0, 0, 6}), "no valid RPC header"},
        {words({1, 0, 0, 0, 2, 4}), "no valid RPC header"},
        {words({1, 0, 0, 0xffffffff, 1}), "no valid RPC header"},
        {words({1, 1, 2, 1}), "no valid RPC header"},
        {words({1, 2, 1, 1}), "no valid RPC header"}};
    Mount mount(linux_nfsd);
    for (const auto& [header, reason] : replies) {
        mount.reply_header = header;
        BOOST_CHECK_EQUAL(mount.call({nfs, 3, 6, read3(100, 0).arguments}, {100}), 0);
        BOOST_CHECK_MESSAGE(
            mount.says("rejected procedure 6 of program 100003 version 3: ") && mount.says(reason),
            reason << " is not in: " << mount.text);
    }
    mount.reply_header = accepted_header();
    BOOST_CHECK_EQUAL(mount.call(read3(100, 100)), 0);
    BOOST_CHECK_EQUAL(mount.text, "");
}

BOOST_AUTO_TEST_SUITE_END()
