// What the responder makes of each form of message, good and bad.

#include <random>

#include "tests/responder/rig.hpp"

namespace xprtrdma::xprt::test {
namespace {

struct Connected : Rig {
    Requester& client = connect();
    const Data xid = words({7});
    const Data plain_reply = Wire{}.bytes() + xid;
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
            const Data bytes = pattern(size, size);
            const Data call = xid + opaque(bytes) + tail;
            if (28 + call.size() <= 4096) {
                BOOST_CHECK(ask(client, Wire{}.bytes() + call) == plain_reply);
                BOOST_CHECK(served == call);
            }
            const Segment whole = client.lend(bytes + Data(padded(size) - size));
            const Segment bare{whole.handle, static_cast<std::uint32_t>(size), whole.offset};
            const Segment pad{whole.handle, whole.length - bare.length, whole.offset + size};
            for (const Segments& chunk : {Segments{bare}, {whole}, {bare, pad}, cut(bare, 33333)}) {
                served.clear();
                BOOST_CHECK(ask(client, Wire{}.read(8, chunk).bytes() + xid + length_word(bytes) +
                                            tail) == plain_reply);
                BOOST_CHECK(served == call);
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(several_read_chunks_go_back_to_their_positions_in_any_order) {
    const Data first = pattern(5);
    const Data second = pattern(7001, 9);
    const Segments one = cut(client.lend(first), 3);
    const Segments two = cut(client.lend(second), 4000);
    const Data reduced = xid + length_word(first) + words({99}) + length_word(second) + words({98});
    const Data call = xid + opaque(first) + words({99}) + opaque(second) + words({98});

    ask(client, Wire{}.read(8, one).read(24, two).bytes() + reduced);
    BOOST_CHECK(std::exchange(served, {}) == call);
    ask(client,
        Wire{.reads = {{24, two[0]}, {8, one[0]}, {24, two[1]}, {8, one[1]}}}.bytes() + reduced);
    BOOST_CHECK(std::exchange(served, {}) == call);
    for (const std::uint32_t piece : {1U, 7U, 8U, 20U}) {
        const Segments stream = cut(client.lend(reduced), piece);
        ask(client, Wire{.proc = 1}.read(0, stream).read(8, one).read(24, two).bytes());
        BOOST_CHECK(std::exchange(served, {}) == call);
    }
}

BOOST_AUTO_TEST_CASE(long_call_comes_from_position_zero) {
    const Data call = xid + opaque(pattern(5001));
    BOOST_CHECK(ask(client, Wire{.proc = 1}.read(0, {client.lend(call)}).bytes()) == plain_reply);
    BOOST_CHECK(served == call);
}

BOOST_AUTO_TEST_CASE(more_segments_than_the_send_queue_holds) {
    Rig rig("inline=16k");
    Requester& wide = rig.connect({false, 16 * kib, 16 * kib});
    const Data call = xid + pattern(2996);
    // The queue has 128 entries.
    for (const std::uint32_t segments : {127U, 127U, 128U, 128U, 129U, 129U, 300U, 300U}) {
        rig.in_place = !rig.in_place;
        const Data bytes = pattern(segments * std::size_t{4}, segments);
        const Segment sink = wide.lend(Data(bytes.size()));
        rig.results = opaque(bytes);
        rig.item = Extent{8, bytes.size()};
        Wire wire{.proc = 1, .writes = {cut(sink, 4)}};
        const Data echo = Wire{.writes = wire.writes}.bytes() + xid + length_word(bytes);
        wire.read(0, cut(wide.lend(call), 10));
        wide.stage(wire.bytes());
        BOOST_CHECK(rig.ask(wide, wire.bytes()) == echo);
        BOOST_CHECK(rig.await(wide) == echo);
        BOOST_CHECK(rig.served == call);
        BOOST_CHECK(contents(sink) == bytes);
    }
}

BOOST_AUTO_TEST_CASE(item_left_in_place_reaches_a_client_that_reads_it_late) {
    // More than the sockets hold.
    const Data bytes = pattern(4 * mib - 1);
    reply_with(bytes, {});
    in_place = true;
    ask(client, Wire{}.bytes() + xid);
    const std::array sinks{client.lend(Data(bytes.size())), client.lend(Data(bytes.size()))};
    for (const Segment& sink : sinks) {
        client.send(Wire{.writes = {cut(sink, mib)}}.bytes() + xid);
    }
    client.stalled = true;
    until([&] { return responder.counters().replies > 0; });
    client.stalled = false;
    for (const Segment& sink : sinks) {
        await(client);
        BOOST_CHECK(contents(sink) == bytes);
    }
}

BOOST_AUTO_TEST_CASE(write_chunk_takes_the_item_and_never_its_pad) {
    const Data tail = words({0xaabbccdd});
    for (const std::size_t size : {0, 1, 2, 3, 4, 999, 1000, 1001, 2999, 3000}) {
        const Data before = pattern(3000, 100);
        const Segment sink = client.lend(before);
        const Data bytes = pattern(size);
        reply_with(bytes, tail);
        BOOST_CHECK(ask(client, Wire{.writes = {cut(sink, 1000)}}.bytes() + xid) ==
                    Wire{.writes = {filled(cut(sink, 1000), size)}}.bytes() + words({7, 0}) +
                        length_word(bytes) + tail);
        BOOST_CHECK(contents(sink) == bytes + Data(before.data() + size, before.data() + 3000));
    }
}

BOOST_AUTO_TEST_CASE(other_write_chunks_come_back_empty_or_unused) {
    const Data bytes = pattern(101);
    const Segment first = client.lend(Data(101));
    const Segments second = cut(client.lend(Data(200)), 100);
    const Segments unused = filled(second, 0);
    reply_with(bytes);
    BOOST_CHECK(ask(client, Wire{.writes = {{first}, {}, second}}.bytes() + xid) ==
                (Wire{.writes = {{first}, {}, unused}}.bytes()) + words({7, 0, 101}));
    BOOST_CHECK(contents(first) == bytes);

    // An empty first chunk asks for the item inline.
    BOOST_CHECK(ask(client, Wire{.writes = {{}, second}}.bytes() + xid) ==
                (Wire{.writes = {{}, unused}}.bytes()) + words({7, 0}) + opaque(bytes));

    results = words({70});
    item.reset();
    BOOST_CHECK(ask(client, Wire{.writes = {second}}.bytes() + xid) ==
                Wire{.writes = {unused}}.bytes() + words({7, 70}));
    BOOST_CHECK(contents(second[0]) == Data(100));
}

BOOST_AUTO_TEST_CASE(reply_chunk_is_echoed_and_used_only_past_the_threshold) {
    for (const std::size_t threshold : {kib, 4 * kib}) {
        Requester& peer = connect({false, 4 * kib, threshold});
        const Segment sink = peer.lend(Data(8000));
        const Data call = Wire{.reply = Segments{sink}}.bytes() + xid + words({5});

        // With one segment the header is 48 bytes, in the call and in the reply.
        results = pattern(threshold - 48 - 4);
        BOOST_CHECK(ask(peer, call) == Wire{.reply = filled({sink}, 0)}.bytes() + xid + *results);
        BOOST_CHECK(served == xid + words({5}));
        BOOST_CHECK(contents(sink) == Data(8000));

        results = pattern(threshold - 48);
        const Segments used = filled({sink}, threshold - 44);
        BOOST_CHECK(ask(peer, call) == (Wire{.proc = 1, .reply = used}.bytes()));
        BOOST_CHECK(contents(used[0]) == xid + *results);
    }
}

BOOST_AUTO_TEST_CASE(reply_chunk_carries_what_the_write_chunk_leaves) {
    const Data bytes = pattern(333);
    const Data tail = pattern(6000, 5);
    const Segment data = client.lend(Data(333));
    const Segment rest = client.lend(Data(6012));
    reply_with(bytes, tail);
    Wire wire{.writes = {{data}}, .reply = cut(rest, 1001)};
    const Data reply = ask(client, wire.bytes() + xid);
    wire.proc = 1;
    BOOST_CHECK(reply == wire.bytes());
    BOOST_CHECK(contents(data) == bytes);
    BOOST_CHECK(contents(rest) == words({7, 0, 333}) + tail);
}

BOOST_AUTO_TEST_CASE(an_offer_is_a_maximum_however_large) {
    for (const char* options : {"", "maxmsg=64k", "maxpinned=1m"}) {
        Rig rig(options);
        Requester& peer = rig.connect();
        rig.results = pattern(20000);
        for (const std::uint32_t offer : {1052672U, 0xffffffffU}) {
            Segment sink = peer.lend(Data(20004));
            const Segments used{sink, {sink.handle, 0, sink.offset}};
            sink.length = offer;
            BOOST_CHECK(rig.ask(peer, Wire{.reply = Segments{sink, sink}}.bytes() + xid) ==
                        (Wire{.proc = 1, .reply = used}.bytes()));
            BOOST_CHECK(contents(used[0]) == xid + *rig.results);
        }
    }
}

BOOST_AUTO_TEST_CASE(reply_that_outgrows_its_chunks_is_err_chunk_and_writes_nothing) {
    const Segment sink = client.lend(Data(5000));
    reply_with(pattern(5001));
    for (const Wire& wire : {Wire{}, Wire{.writes = {{sink}}}, Wire{.reply = Segments{sink}},
                             Wire{.writes = {filled({sink}, 0)}}, Wire{.reply = Segments{}}}) {
        BOOST_CHECK(ask(client, wire.bytes() + xid) == chunk_error);
    }
    BOOST_CHECK(contents(sink) == Data(5000));
}

BOOST_AUTO_TEST_CASE(invalidates_only_a_sole_key_and_only_if_both_sides_set_r) {
    const auto invalidates = [&](Rig& rig, bool flag) {
        Requester& peer = rig.connect({flag, 4 * kib, 4 * kib});
        const Segment sink = peer.lend_window(Data(100));
        rig.ask(peer, Wire{.reply = cut(sink, 50)}.bytes() + xid);
        BOOST_CHECK_EQUAL(rig.invalidated.value_or(sink.handle), sink.handle);
        return rig.invalidated.has_value();
    };
    Rig unwilling("noremoteinv");
    BOOST_CHECK(invalidates(*this, true));
    BOOST_CHECK(!invalidates(*this, false));
    BOOST_CHECK(!invalidates(unwilling, true));

    // Linux adds a segment for the pad, under a key that all its calls share.
    Requester& linux_client = connect({true, 4 * kib, 4 * kib});
    const Segment pad = linux_client.lend_window(Data(4));
    const Segment sink = linux_client.lend_window(Data(5));
    reply_with(pattern(5));
    BOOST_CHECK(ask(linux_client, Wire{.writes = {{sink, pad}}}.bytes() + xid) ==
                Wire{.writes = {filled({sink, pad}, 5)}}.bytes() + words({7, 0, 5}));
    BOOST_CHECK(!invalidated);
    BOOST_CHECK(contents(pad) == Data(4));

    BOOST_CHECK(ask(linux_client, Wire{.writes = {{pad}}}.bytes() + xid) == chunk_error);
    BOOST_CHECK(!invalidated);
}

BOOST_AUTO_TEST_CASE(resent_call_is_answered_through_its_new_handles) {
    const Data bytes = pattern(9000);
    reply_with(bytes);
    for (int attempt = 0; attempt < 2; ++attempt) {
        Requester& peer = connect();
        const Wire wire{.writes = {cut(peer.lend(Data(9000)), 9000 >> attempt)}};
        BOOST_CHECK(ask(peer, wire.bytes() + xid) == wire.bytes() + words({7, 0, 9000}));
        BOOST_CHECK(contents({0, 9000, wire.writes[0][0].offset}) == bytes);
        requesters.pop_back();
    }
}

BOOST_AUTO_TEST_CASE(bad_headers_get_err_vers_or_err_chunk) {
    BOOST_CHECK(ask(client, words({7, 2, 8, 0, 0, 0, 0, 7})) == words({7, 2, 8, 4, 1, 1, 1}));
    for (const std::uint32_t proc : {2U, 5U, 0xffffffffU}) {
        check_refused(Wire{.proc = proc}.bytes() + xid);
    }
    check_refused(words({7, 1, 8, 0, 2, 0, 0, 7}));
    check_refused(words({7, 1, 8, 0, 0, 1, 0xffffffff, 7}));

    const Segment any = client.lend(Data(8));
    const Data whole = Wire{.writes = {{any}}, .reply = Segments{any}}.read(8, {any}).bytes();
    for (std::size_t size = 28; size <= whole.size(); ++size) {
        check_refused(Data(whole.data(), whole.data() + size));
    }
    BOOST_CHECK(ask(client, plain_reply) == plain_reply);
}

BOOST_AUTO_TEST_CASE(calls_that_contradict_themselves_get_err_chunk) {
    const Segment eight = client.lend(words({7, 0}));
    const Segment huge{eight.handle, 0xffffffff, eight.offset};
    const Data body = words({7, 8, 8});
    check_refused(Wire{}.bytes());
    check_refused(Wire{}.bytes() + words({6}));
    check_refused(Wire{.proc = 1}.bytes() + xid);
    check_refused(Wire{.proc = 1}.read(8, {eight}).bytes() + body);
    check_refused(Wire{.proc = 1}.read(0, filled({eight}, 0)).bytes());
    check_refused(Wire{.proc = 1}.read(0, {client.lend(words({6, 0}))}).bytes());
    check_refused(Wire{.proc = 1}.read(0, {huge, huge}).bytes());
    check_refused(Wire{}.read(0, {eight}).bytes() + body);
    for (const std::uint32_t position : {9U, 16U, 0xfffffffcU}) {
        check_refused(Wire{}.read(position, {eight}).bytes() + body);
    }
    check_refused(Wire{}.read(8, {eight}).read(12, {eight}).bytes() + body);
    for (const std::uint32_t length : {4U, 9U, 0xffffffffU}) {
        check_refused(Wire{}.read(8, {eight}).bytes() + words({7, length, 0}));
    }

    // The echo of these lists would overrun the requester's receive buffer.
    Requester& narrow = connect({false, 4 * kib, kib});
    BOOST_CHECK(ask(narrow, Wire{.reply = Segments(63, eight)}.bytes() + xid) == chunk_error);
}

BOOST_AUTO_TEST_CASE(unanswerable_messages_are_dropped_and_lose_no_receive) {
    Rig rig("slots=1");
    Requester& peer = rig.connect();
    std::vector<Data> messages{Wire{.proc = 3}.bytes(), chunk_error, words({7, 9, 8, 4, 1, 1, 1})};
    for (std::size_t size = 0; size < 28; ++size) {
        messages.emplace_back(plain_reply.data(), plain_reply.data() + size);
    }
    std::uint64_t sent = 0;
    for (const Data& message : messages) {
        peer.send(message);
        ++sent;
        rig.until([&] { return rig.responder.counters().dropped_messages == sent; });
    }
    BOOST_CHECK(rig.ask(peer, plain_reply) == Wire{.credit = 1}.bytes() + xid);
}

BOOST_AUTO_TEST_CASE(any_changed_word_leaves_the_responder_serving) {
    std::minstd_rand random(1);
    reply_with(pattern(40), pattern(1200));
    Requester* peer = nullptr;
    std::size_t lost = 0;
    for (int round = 0; round < 600; ++round) {
        peer = peer != nullptr ? peer : &connect({false, kib, kib});
        Wire wire{.proc = 1,
                  .writes = {cut(peer->lend(Data(40)), 20), {}},
                  .reply = cut(peer->lend(Data(1300)), 700)};
        wire.read(0, cut(peer->lend(words({7, 6, 1})), 8)).read(8, {peer->lend(pattern(6))});
        Data message = wire.bytes();
        std::byte* word = &message[random() % (message.size() / 4) * 4];
        const std::array<std::uint32_t, 7> values{
            0, 1, 4, load32(word) + 1, load32(word) - 4, 0x80000000, 0xffffffff};
        store32(word, values[random() % values.size()]);
        peer->stage(message);
        peer->send(Wire{.xid = 9}.bytes() + words({9}));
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
    until([&] { return responder.connections() == 0; });
    BOOST_CHECK_EQUAL(responder.counters().pinned_bytes, 0U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace xprtrdma::xprt::test
