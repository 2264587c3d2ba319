// What the responder makes of each form of message, good and bad.

#include <random>

#include "tests/responder/rig.hpp"

namespace xprtrdma::xprt::test {
namespace {

struct Connected : Rig {
    Requester& client = connect();
    const Data xid = words({7});
    const Data plain_reply = Message{}.encode() + xid;
    const Data chunk_error = words({7, 1, 8, 4, 2});

    /// The reply is its XID, a status, the item and `tail`.
    void reply_with(const Data& bytes, const Data& tail = {}) {
        results = words({0}) + opaque(bytes) + tail;
        item = Extent{12, bytes.size()};
    }
    void check_refused(const Data& message) {
        const std::size_t before = xids.size();
        BOOST_CHECK(ask(client, message) == chunk_error);
        BOOST_CHECK_EQUAL(xids.size(), before);
    }
};

BOOST_FIXTURE_TEST_SUITE(chunks, Connected)

BOOST_AUTO_TEST_CASE(inline_and_chunked_items_arrive_alike_with_and_without_pad) {
    const Data tail = words({0xaabbccdd});
    for (const std::size_t size :
         {65537, 1, 2, 3, 4, 5, 6, 7, 8, 9, 1023, 1024, 1025, 4053, 4056, 4057, 4097, 1048575}) {
        BOOST_TEST_CONTEXT("size " << size) {
            const Data bytes = pattern<Data>(size, size);
            const Data call = xid + opaque(bytes) + tail;
            if (28 + call.size() <= 4096) {
                BOOST_CHECK(ask(client, Message{}.encode() + call) == plain_reply);
                BOOST_CHECK(served == call);
            }
            const Piece whole = client.lend(bytes + Data(padded(size) - size));
            const Piece bare{whole.handle, static_cast<std::uint32_t>(size), whole.offset};
            const Piece pad{whole.handle, whole.length - bare.length, whole.offset + size};
            for (const Pieces& chunk : {Pieces{bare}, {whole}, {bare, pad}, cut(bare, 33333)}) {
                served.clear();
                BOOST_CHECK(ask(client, Message{}.read(8, chunk).encode() + xid +
                                            length_word(bytes) + tail) == plain_reply);
                BOOST_CHECK(served == call);
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(several_read_chunks_go_back_to_their_positions_in_any_order) {
    const Data first = pattern<Data>(5);
    const Data second = pattern<Data>(7001, 9);
    const Pieces one = cut(client.lend(first), 3);
    const Pieces two = cut(client.lend(second), 4000);
    const Data reduced = xid + length_word(first) + words({99}) + length_word(second) + words({98});
    const Data call = xid + opaque(first) + words({99}) + opaque(second) + words({98});

    ask(client, Message{}.read(8, one).read(24, two).encode() + reduced);
    BOOST_CHECK(std::exchange(served, {}) == call);
    ask(client, Message{}
                        .read(24, {two[0]})
                        .read(8, {one[0]})
                        .read(24, {two[1]})
                        .read(8, {one[1]})
                        .encode() +
                    reduced);
    BOOST_CHECK(std::exchange(served, {}) == call);
    for (const std::uint32_t piece : {1U, 7U, 8U, 20U}) {
        const Pieces stream = cut(client.lend(reduced), piece);
        ask(client, Message{.proc = 1}.read(0, stream).read(8, one).read(24, two).encode());
        BOOST_CHECK(std::exchange(served, {}) == call);
    }
}

BOOST_AUTO_TEST_CASE(long_call_comes_from_position_zero) {
    const Data call = xid + opaque(pattern<Data>(5001));
    BOOST_CHECK(ask(client, Message{.proc = 1}.read(0, {client.lend(call)}).encode()) ==
                plain_reply);
    BOOST_CHECK(served == call);
}

BOOST_AUTO_TEST_CASE(more_segments_than_the_send_queue_holds) {
    Rig rig("inline=16k");
    Requester& wide = rig.connect({false, 16 * kib, 16 * kib});
    const Data call = xid + pattern<Data>(2996);
    // The queue has 128 entries.
    for (const std::uint32_t segments : {127U, 127U, 128U, 128U, 129U, 129U, 300U, 300U}) {
        rig.in_place = !rig.in_place;
        const Data bytes = pattern<Data>(segments * std::size_t{4}, segments);
        const Piece sink = wide.lend(Data(bytes.size()));
        rig.results = opaque(bytes);
        rig.item = Extent{8, bytes.size()};
        Message wire{.proc = 1, .writes = {cut(sink, 4)}};
        const Data echo = Message{.writes = wire.writes}.encode() + xid + length_word(bytes);
        wire.read(0, cut(wide.lend(call), 10));
        wide.stage(wire.encode());
        BOOST_CHECK(rig.ask(wide, wire.encode()) == echo);
        BOOST_CHECK(rig.await(wide) == echo);
        BOOST_CHECK(rig.served == call);
        BOOST_CHECK(contents(sink) == bytes);
    }
}

BOOST_AUTO_TEST_CASE(item_left_in_place_reaches_a_client_that_reads_it_late) {
    // More than the sockets hold.
    const Data bytes = pattern<Data>(4 * mib - 1);
    reply_with(bytes, {});
    in_place = true;
    ask(client, Message{}.encode() + xid);
    const std::array sinks{client.lend(Data(bytes.size())), client.lend(Data(bytes.size()))};
    for (const Piece& sink : sinks) {
        client.send(Message{.writes = {cut(sink, mib)}}.encode() + xid);
    }
    client.stalled = true;
    until([&] { return responder.counters().replies > 0; });
    client.stalled = false;
    for (const Piece& sink : sinks) {
        await(client);
        BOOST_CHECK(contents(sink) == bytes);
    }
}

BOOST_AUTO_TEST_CASE(write_chunk_takes_the_item_and_never_its_pad) {
    const Data tail = words({0xaabbccdd});
    for (const std::size_t size : {0, 1, 2, 3, 4, 999, 1000, 1001, 2999, 3000}) {
        const Data before = pattern<Data>(3000, 100);
        const Piece sink = client.lend(before);
        const Data bytes = pattern<Data>(size);
        reply_with(bytes, tail);
        BOOST_CHECK(ask(client, Message{.writes = {cut(sink, 1000)}}.encode() + xid) ==
                    Message{.writes = {filled(cut(sink, 1000), size)}}.encode() + words({7, 0}) +
                        length_word(bytes) + tail);
        BOOST_CHECK(contents(sink) == bytes + Data(before.data() + size, before.data() + 3000));
    }
}

BOOST_AUTO_TEST_CASE(other_write_chunks_come_back_empty_or_unused) {
    const Data bytes = pattern<Data>(101);
    const Piece first = client.lend(Data(101));
    const Pieces second = cut(client.lend(Data(200)), 100);
    const Pieces unused = filled(second, 0);
    reply_with(bytes);
    BOOST_CHECK(ask(client, Message{.writes = {{first}, {}, second}}.encode() + xid) ==
                (Message{.writes = {{first}, {}, unused}}.encode()) + words({7, 0, 101}));
    BOOST_CHECK(contents(first) == bytes);

    // An empty first chunk asks for the item inline.
    BOOST_CHECK(ask(client, Message{.writes = {{}, second}}.encode() + xid) ==
                (Message{.writes = {{}, unused}}.encode()) + words({7, 0}) + opaque(bytes));

    results = words({70});
    item.reset();
    BOOST_CHECK(ask(client, Message{.writes = {second}}.encode() + xid) ==
                Message{.writes = {unused}}.encode() + words({7, 70}));
    BOOST_CHECK(contents(second[0]) == Data(100));
}

BOOST_AUTO_TEST_CASE(reply_chunk_is_echoed_and_used_only_past_the_threshold) {
    for (const std::size_t threshold : {kib, 4 * kib}) {
        Requester& peer = connect({false, 4 * kib, threshold});
        const Piece sink = peer.lend(Data(8000));
        const Data call = Message{.reply = Pieces{sink}}.encode() + xid + words({5});

        // With one segment the header is 48 bytes, in the call and in the reply.
        results = pattern<Data>(threshold - 48 - 4);
        BOOST_CHECK(ask(peer, call) ==
                    Message{.reply = filled({sink}, 0)}.encode() + xid + *results);
        BOOST_CHECK(served == xid + words({5}));
        BOOST_CHECK(contents(sink) == Data(8000));

        results = pattern<Data>(threshold - 48);
        const Pieces used = filled({sink}, threshold - 44);
        BOOST_CHECK(ask(peer, call) == (Message{.proc = 1, .reply = used}.encode()));
        BOOST_CHECK(contents(used[0]) == xid + *results);
    }
}

BOOST_AUTO_TEST_CASE(reply_chunk_carries_what_the_write_chunk_leaves) {
    const Data bytes = pattern<Data>(333);
    const Data tail = pattern<Data>(6000, 5);
    const Piece data = client.lend(Data(333));
    const Piece rest = client.lend(Data(6012));
    reply_with(bytes, tail);
    Message wire{.writes = {{data}}, .reply = cut(rest, 1001)};
    const Data reply = ask(client, wire.encode() + xid);
    wire.proc = 1;
    BOOST_CHECK(reply == wire.encode());
    BOOST_CHECK(contents(data) == bytes);
    BOOST_CHECK(contents(rest) == words({7, 0, 333}) + tail);
}

BOOST_AUTO_TEST_CASE(an_offer_is_a_maximum_however_large) {
    for (const char* options : {"", "maxmsg=64k", "maxpinned=1m"}) {
        Rig rig(options);
        Requester& peer = rig.connect();
        rig.results = pattern<Data>(20000);
        for (const std::uint32_t offer : {1052672U, 0xffffffffU}) {
            Piece sink = peer.lend(Data(20004));
            const Pieces used{sink, {sink.handle, 0, sink.offset}};
            sink.length = offer;
            BOOST_CHECK(rig.ask(peer, Message{.reply = Pieces{sink, sink}}.encode() + xid) ==
                        (Message{.proc = 1, .reply = used}.encode()));
            BOOST_CHECK(contents(used[0]) == xid + *rig.results);
        }
    }
}

BOOST_AUTO_TEST_CASE(reply_that_outgrows_its_chunks_is_err_chunk_and_writes_nothing) {
    const Piece sink = client.lend(Data(5000));
    reply_with(pattern<Data>(5001));
    for (const Message& wire :
         {Message{}, Message{.writes = {{sink}}}, Message{.reply = Pieces{sink}},
          Message{.writes = {filled({sink}, 0)}}, Message{.reply = Pieces{}}}) {
        BOOST_CHECK(ask(client, wire.encode() + xid) == chunk_error);
    }
    BOOST_CHECK(contents(sink) == Data(5000));
}

BOOST_AUTO_TEST_CASE(invalidates_only_a_sole_key_and_only_if_both_sides_set_r) {
    const auto invalidates = [&](Rig& rig, bool flag) {
        Requester& peer = rig.connect({flag, 4 * kib, 4 * kib});
        const Piece sink = peer.lend_window(Data(100));
        rig.ask(peer, Message{.reply = cut(sink, 50)}.encode() + xid);
        BOOST_CHECK_EQUAL(rig.invalidated.value_or(sink.handle), sink.handle);
        return rig.invalidated.has_value();
    };
    Rig unwilling("noremoteinv");
    BOOST_CHECK(invalidates(*this, true));
    BOOST_CHECK(!invalidates(*this, false));
    BOOST_CHECK(!invalidates(unwilling, true));

    // Linux adds a segment for the pad, under a key that all its calls share.
    Requester& linux_client = connect({true, 4 * kib, 4 * kib});
    const Piece pad = linux_client.lend_window(Data(4));
    const Piece sink = linux_client.lend_window(Data(5));
    reply_with(pattern<Data>(5));
    BOOST_CHECK(ask(linux_client, Message{.writes = {{sink, pad}}}.encode() + xid) ==
                Message{.writes = {filled({sink, pad}, 5)}}.encode() + words({7, 0, 5}));
    BOOST_CHECK(!invalidated);
    BOOST_CHECK(contents(pad) == Data(4));

    BOOST_CHECK(ask(linux_client, Message{.writes = {{pad}}}.encode() + xid) == chunk_error);
    BOOST_CHECK(!invalidated);
}

BOOST_AUTO_TEST_CASE(resent_call_is_answered_through_its_new_handles) {
    const Data bytes = pattern<Data>(9000);
    reply_with(bytes);
    for (int attempt = 0; attempt < 2; ++attempt) {
        Requester& peer = connect();
        const Message wire{.writes = {cut(peer.lend(Data(9000)), 9000 >> attempt)}};
        BOOST_CHECK(ask(peer, wire.encode() + xid) == wire.encode() + words({7, 0, 9000}));
        BOOST_CHECK(contents({0, 9000, wire.writes[0][0].offset}) == bytes);
        requesters.pop_back();
    }
}

BOOST_AUTO_TEST_CASE(bad_headers_get_err_vers_or_err_chunk) {
    BOOST_CHECK(ask(client, words({7, 2, 8, 0, 0, 0, 0, 7})) == words({7, 2, 8, 4, 1, 1, 1}));
    for (const std::uint32_t proc : {2U, 5U, 0xffffffffU}) {
        check_refused(Message{.proc = proc}.encode() + xid);
    }
    check_refused(words({7, 1, 8, 0, 2, 0, 0, 7}));
    check_refused(words({7, 1, 8, 0, 0, 1, 0xffffffff, 7}));

    const Piece any = client.lend(Data(8));
    const Data whole = Message{.writes = {{any}}, .reply = Pieces{any}}.read(8, {any}).encode();
    for (std::size_t size = 28; size <= whole.size(); ++size) {
        check_refused(Data(whole.data(), whole.data() + size));
    }
    BOOST_CHECK(ask(client, plain_reply) == plain_reply);
}

BOOST_AUTO_TEST_CASE(calls_that_contradict_themselves_get_err_chunk) {
    const Piece eight = client.lend(words({7, 0}));
    const Piece huge{eight.handle, 0xffffffff, eight.offset};
    const Data body = words({7, 8, 8});
    check_refused(Message{}.encode());
    check_refused(Message{}.encode() + words({6}));
    check_refused(Message{.proc = 1}.encode() + xid);
    check_refused(Message{.proc = 1}.read(8, {eight}).encode() + body);
    check_refused(Message{.proc = 1}.read(0, filled({eight}, 0)).encode());
    check_refused(Message{.proc = 1}.read(0, {client.lend(words({6, 0}))}).encode());
    check_refused(Message{.proc = 1}.read(0, {huge, huge}).encode());
    check_refused(Message{}.read(0, {eight}).encode() + body);
    for (const std::uint32_t position : {9U, 16U, 0xfffffffcU}) {
        check_refused(Message{}.read(position, {eight}).encode() + body);
    }
    check_refused(Message{}.read(8, {eight}).read(12, {eight}).encode() + body);
    for (const std::uint32_t length : {4U, 9U, 0xffffffffU}) {
        check_refused(Message{}.read(8, {eight}).encode() + words({7, length, 0}));
    }

    // The echo of these lists would overrun the requester's receive buffer.
    Requester& narrow = connect({false, 4 * kib, kib});
    BOOST_CHECK(ask(narrow, Message{.reply = Pieces(63, eight)}.encode() + xid) == chunk_error);
}

BOOST_AUTO_TEST_CASE(unanswerable_messages_are_dropped_and_lose_no_receive) {
    Rig rig("slots=1");
    Requester& peer = rig.connect();
    std::vector<Data> messages{Message{.proc = 3}.encode(), chunk_error,
                               words({7, 9, 8, 4, 1, 1, 1})};
    for (std::size_t size = 0; size < 28; ++size) {
        messages.emplace_back(plain_reply.data(), plain_reply.data() + size);
    }
    std::uint64_t sent = 0;
    for (const Data& message : messages) {
        peer.send(message);
        ++sent;
        rig.until([&] { return rig.responder.counters().dropped_messages == sent; });
    }
    BOOST_CHECK(rig.ask(peer, plain_reply) == Message{.credit = 1}.encode() + xid);
}

BOOST_AUTO_TEST_CASE(any_changed_word_leaves_the_responder_serving) {
    std::minstd_rand random(1);
    reply_with(pattern<Data>(40), pattern<Data>(1200));
    Requester* peer = nullptr;
    std::size_t lost = 0;
    for (int round = 0; round < 600; ++round) {
        peer = peer != nullptr ? peer : &connect({false, kib, kib});
        Message wire{.proc = 1,
                     .writes = {cut(peer->lend(Data(40)), 20), {}},
                     .reply = cut(peer->lend(Data(1300)), 700)};
        wire.read(0, cut(peer->lend(words({7, 6, 1})), 8)).read(8, {peer->lend(pattern<Data>(6))});
        Data message = wire.encode();
        std::byte* word = &message[random() % (message.size() / 4) * 4];
        const std::array<std::uint32_t, 7> values{
            0, 1, 4, load32(word) + 1, load32(word) - 4, 0x80000000, 0xffffffff};
        store32(word, values[random() % values.size()]);
        peer->stage(message);
        peer->send(Message{.xid = 9}.encode() + words({9}));
        until([&] {
            return peer->broken() ||
                   (!peer->received.empty() && load32(peer->received.back().message.data()) == 9);
        });
        if (peer->broken()) {
            requesters.pop_back();
            peer = nullptr;
            ++lost;
        } else {
            peer->received.clear();
        }
    }
    BOOST_CHECK_GT(lost, 0U);
    BOOST_CHECK_GT(responder.counters().long_calls, 0U);
    BOOST_CHECK(ask(client, plain_reply) == plain_reply + *results);
    requesters.clear();
    until([&] { return connections() == 0; });
    BOOST_CHECK_EQUAL(responder.counters().pinned_bytes, 0U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace xprtrdma::xprt::test
