// Calls on a connection that stays up. The rig checks the bytes and the fence of every call.

#include <algorithm>
#include <boost/test/unit_test.hpp>

#include "tests/support/pages.hpp"
#include "tests/xprt/rig.hpp"

using namespace model;
using mr::StrategyWanted;

namespace {

/// Has the call answered, and returns it as the server saw it.
Message exchange(Rig& rig, const Order& order) {
    const Job& job = rig.submit(order);
    rig.settle();
    Message seen = rig.server.calls.at(0);
    rig.serve();
    BOOST_REQUIRE_MESSAGE(job.code == 0, job.text);
    return seen;
}

/// Returns the call whose true reply was changed by `change`.
const Job& mislead(Rig& rig, const Order& order, const std::function<void(Message&)>& change) {
    const Job& job = rig.submit(order);
    rig.settle();
    Message reply = rig.server.run(rig.server.take());
    change(reply);
    rig.server.lie(rig.link(), reply.encode());
    rig.settle();
    return job;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(chunks)

BOOST_FIXTURE_TEST_CASE(what_follows_an_odd_item_stays_inline, Rig) {
    open();
    const Shape shape{.head = 100, .item = 8193, .tail = 16};
    const Message call = exchange(*this, {shape});
    Data rest = shape.call_bytes(call.xid);
    rest.erase(rest.begin() + 100, rest.end() - 16);
    BOOST_CHECK(call.body == rest);
    BOOST_CHECK_EQUAL(call.reads.at(0).position, 100);
    BOOST_CHECK_EQUAL(total(call.reads), 8193);
}

BOOST_AUTO_TEST_CASE(chunks_carry_their_pad_only_with_the_option) {
    for (const bool pad : {false, true}) {
        Rig rig;
        rig.settings.pad = pad;
        rig.open();
        for (const std::uint32_t length : {5001, 5002, 5003, 5004}) {
            const Message call =
                exchange(rig, {.shape = {.item = length, .result = length}, .registered = true});
            BOOST_CHECK_EQUAL(total(call.reads), pad ? 5004 : length);
            BOOST_CHECK_EQUAL(total(call.writes.at(0)), pad ? 5004 : length);
        }
    }
}

BOOST_AUTO_TEST_CASE(item_beyond_the_first_page_is_lent_at_its_exact_address) {
    for (const auto strategy : strategies) {
        Rig rig;
        rig.settings.memory.strategy = strategy;
        rig.settings.memory.bounce_copy = 0;
        rig.open();
        for (const std::uint32_t offset : {0, 1, 4055, 4056, 4097, 12287}) {
            const Message call = exchange(rig, {.shape = {.item = 9000},
                                                .pieces = 3,
                                                .gap = 0,
                                                .offset = offset,
                                                .registered = true});
            BOOST_CHECK_EQUAL(call.reads.size(), 1);
            BOOST_CHECK_EQUAL(call.reads.at(0).offset - address_of(rig.jobs.back().memory.data()),
                              offset + 40);
        }
    }
}

BOOST_FIXTURE_TEST_CASE(short_odd_result_is_placed_apart_from_what_follows_it, Rig) {
    open();
    exchange(*this, {.shape = {.result = 4097, .reply = 200},
                     .destination = 9000,
                     .pieces = 3,
                     .registered = true});
    BOOST_CHECK_EQUAL(counters().placed_bytes, 4097);
    BOOST_CHECK_EQUAL(counters().copied_bytes, 0);
}

BOOST_AUTO_TEST_CASE(longest_reply_fits_at_each_threshold) {
    for (const std::uint32_t limit : {1024, 4096}) {
        Rig rig;
        rig.fabric.private_data = Server::private_data(limit / 1024, 4);
        rig.open();
        for (std::uint32_t reply = limit - 64; reply <= limit; reply += 4) {
            BOOST_CHECK_EQUAL(exchange(rig, {{.reply = reply}}).reply.has_value(),
                              reply > limit - 28);
            BOOST_CHECK_EQUAL(exchange(rig, {{.result = 5000, .reply = reply}}).reply.has_value(),
                              reply > limit - 52);
            BOOST_CHECK_EQUAL(exchange(rig, {{.result = reply - 27}}).writes.size(),
                              reply > limit - 28);
        }
    }
}

BOOST_FIXTURE_TEST_CASE(call_with_the_most_segments_fills_the_threshold_exactly, Rig) {
    fabric.private_data = {};
    open();
    Order order{.shape = {.result = 8000, .reply = 2000}, .pieces = 16, .registered = true};
    // 28 bytes, a Write chunk of 16 segments, and a Reply chunk of one.
    order.shape.head = 1024 - (28 + 8 + 16 * 16 + 20);
    BOOST_CHECK_EQUAL(exchange(*this, order).encode().size(), 1024);
    order.shape.head += 4;
    const Message call = exchange(*this, order);
    BOOST_CHECK_EQUAL(call.proc, rdma_nomsg);
    BOOST_CHECK_EQUAL(total(call.reads), order.shape.head);
    order.pieces = 17;
    BOOST_CHECK_EQUAL(exchange(*this, order).writes.at(0).size(), 1);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(replies, Rig)

BOOST_AUTO_TEST_CASE(call_waits_for_its_local_invalidation) {
    server.invalidates = false;
    open();
    acknowledges = false;
    const Job& job = submit(read_in_place);
    serve();
    BOOST_CHECK_EQUAL(job.code, Job::unfinished);
    acknowledges = true;
    settle();
    BOOST_CHECK_EQUAL(job.code, 0);
}

// The link compares each Send's buffer when its completion is polled.
BOOST_AUTO_TEST_CASE(reply_that_beats_the_send_completion_frees_no_send_buffer) {
    open();
    acknowledges = false;
    for (int i = 0; i < 100; ++i) {
        exchange(*this, {{.head = 1000}});
    }
    acknowledges = true;
    settle();
    BOOST_CHECK_EQUAL(counters().replies, 101);
}

BOOST_AUTO_TEST_CASE(receives_are_posted_before_a_raised_grant_is_used) {
    server.grant = 64;
    start();
    settle();
    for (int i = 0; i < 65; ++i) {
        submit();
    }
    settle();
    BOOST_CHECK_EQUAL(server.calls.size(), 1);
    server.answer(server.take());
    settle();
    BOOST_CHECK_EQUAL(server.calls.size(), 64);
    BOOST_CHECK_GE(link().receives(), 64);
    serve();
    BOOST_CHECK_EQUAL(counters().replies, 65);
}

BOOST_AUTO_TEST_CASE(message_too_short_for_a_direction_is_no_callback) {
    open();
    accept_callbacks();
    // The buffer is zeroed, so a look beyond the message would find CALL.
    for (const std::size_t body : {0, 4}) {
        BOOST_CHECK_EQUAL(mislead(*this, {}, [&](Message& m) { m.body.resize(body); }).code,
                          EPROTO);
    }
    BOOST_CHECK(server.callback_replies.empty());
}

BOOST_AUTO_TEST_CASE(reply_that_contradicts_the_offer_fails_its_call_alone) {
    open();
    const Order order{.shape = {.result = 8000, .reply = 5000}, .pieces = 2, .registered = true};
    using Change = void (*)(Message&);
    for (const Change change : std::initializer_list<Change>{
             [](Message& m) { ++m.writes[0][1].length; },
             [](Message& m) { --m.writes[0][0].length; },
             [](Message& m) { ++m.writes[0][0].handle; },
             [](Message& m) { ++m.writes[0][0].offset; },
             [](Message& m) { m.writes[0].push_back({.length = 1}); },
             [](Message& m) { m.writes.emplace_back(); }, [](Message& m) { m.reply = Pieces(1); },
             [](Message& m) { m.proc = rdma_msg; }, [](Message& m) { m.reads.emplace_back(); }}) {
        BOOST_CHECK_EQUAL(mislead(*this, order, change).code, EPROTO);
    }
    BOOST_CHECK_EQUAL(mislead(*this, {}, [](Message& m) { m.body[0] = ~m.body[0]; }).code, EPROTO);
    exchange(*this, order);
    BOOST_CHECK_EQUAL(counters().connects, 1);
}

BOOST_AUTO_TEST_CASE(empty_segments_may_be_added_or_left_out_and_may_name_anything) {
    open();
    const Order order{
        .shape = {.result = 3000}, .destination = 8000, .pieces = 2, .registered = true};
    using Change = void (*)(Message&);
    for (const Change change : std::initializer_list<Change>{
             [](Message& m) { m.writes[0].emplace_back(); },
             [](Message& m) { m.writes[0].pop_back(); }, [](Message& m) { m.writes[0][1] = {}; },
             [](Message& m) { m.reply = Pieces(1); }}) {
        BOOST_CHECK_EQUAL(mislead(*this, order, change).code, 0);
    }
    BOOST_CHECK_EQUAL(counters().placed_bytes, 4 * 3000);
}

BOOST_AUTO_TEST_CASE(stray_messages_cost_no_receive_buffer) {
    open();
    const Job& job = submit();
    const std::size_t pinned = fabric.pinned;
    for (int i = 0; i < 200; ++i) {
        server.lie(link(), i % 2 == 0 ? words({5, 1}) : words({5, 1, 1, 0, 0, 0, 0, 5, 1}));
        settle();
    }
    serve();
    BOOST_CHECK_EQUAL(job.code, 0);
    BOOST_CHECK_EQUAL(job.sends, 1);
    BOOST_CHECK_EQUAL(fabric.pinned, pinned);
    BOOST_CHECK_EQUAL(counters().unknown_xids, 100);
}

BOOST_AUTO_TEST_CASE(invalidating_another_calls_key_drops_the_connection) {
    open();
    const Job& first = submit(read_in_place);
    const Job& second = submit(read_in_place);
    settle();
    server.lie(link(), server.run(server.take()).encode(), second.keys.at(0));
    serve();
    BOOST_CHECK(first.code == 0 && second.code == 0 && second.sends == 2);
    BOOST_CHECK_EQUAL(counters().connections_lost, 1);
}

BOOST_AUTO_TEST_CASE(rdma_error_of_either_kind_fails_one_call_with_the_cause) {
    open();
    const Job& overflow = submit({.shape = {.reply = 9000}, .max_reply = 8000});
    serve();
    BOOST_CHECK(overflow.code == EMSGSIZE && overflow.says("maxreply"));
    const Job& refused = mislead(*this, read_in_place, [](Message& m) {
        m = {.xid = m.xid, .proc = rdma_error, .body = words({1, 2, 3})};
    });
    BOOST_CHECK(refused.code == EPROTO && refused.says("versions 2 to 3"));
    BOOST_CHECK_EQUAL(counters().connects, 1);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(backchannel, Rig)

BOOST_AUTO_TEST_CASE(callback_shares_neither_xids_nor_credits_with_calls) {
    server.grant = 2;
    open();
    accept_callbacks();
    const Job& job = submit();
    submit();
    submit();
    BOOST_CHECK(
        server.call_back(link(), {.xid = job.xid, .credit = 99, .body = words({job.xid, 0, 2})}));
    settle();
    BOOST_CHECK(server.callback_replies.at(0).encode() ==
                words({job.xid, 1, 8, 0, 0, 0, 0, job.xid, 1, 2}));
    BOOST_CHECK_EQUAL(job.code, Job::unfinished);
    BOOST_CHECK_EQUAL(server.calls.size(), 2);
}

BOOST_AUTO_TEST_CASE(callback_with_a_chunk_draws_err_chunk) {
    open();
    accept_callbacks();
    server.call_back(link(), {.xid = 5, .reply = Pieces(1), .body = words({5, 0})});
    server.call_back(link(), {.xid = 5, .proc = rdma_nomsg, .reads = Pieces(1)});
    settle();
    for (const std::size_t i : {0, 1}) {
        BOOST_CHECK(server.callback_replies.at(i).encode() == words({5, 1, 8, 4, 2}));
    }
}

BOOST_AUTO_TEST_CASE(new_connection_has_receives_for_every_reverse_credit) {
    settings.callback_slots = 40;
    open();
    accept_callbacks();
    link().cut();
    settle();
    for (std::uint32_t xid = 1; xid <= 40; ++xid) {
        BOOST_REQUIRE(server.call_back(link(), {.xid = xid, .body = words({xid, 0})}));
    }
    settle();
    BOOST_CHECK_EQUAL(server.callback_replies.size(), 40);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(tuning, Rig)

BOOST_AUTO_TEST_CASE(bind_and_send_are_one_post_and_so_is_a_batch) {
    open();
    exchange(*this, read_in_place);
    Order order = read_in_place;
    order.more = true;
    submit(order);
    submit(order);
    submit({{.head = 1000}});
    serve();
    BOOST_CHECK_EQUAL(fabric.posts, "bn bnbns");
}

BOOST_AUTO_TEST_CASE(local_invalidations_of_a_batch_share_a_post_and_a_completion) {
    server.invalidates = false;
    open();
    for (int i = 0; i < 3; ++i) {
        submit(read_in_place);
    }
    serve();
    BOOST_CHECK_EQUAL(fabric.posts, "bn bn bn iiI");
}

BOOST_AUTO_TEST_CASE(steady_calls_share_signals_and_receive_posts_and_register_nothing) {
    open();
    const Order order{{.item = 8000, .result = 8000, .reply = 5000}};
    exchange(*this, order);
    const unsigned registrations = fabric.registrations;
    fabric.receive_posts = 0;
    for (int i = 0; i < 320; ++i) {
        exchange(*this, i < 20 ? order : Order{});
    }
    BOOST_CHECK_LE(std::ranges::count(fabric.posts, 'N'), 320 / 16);
    // The first slab has six receives, and they are posted together.
    BOOST_CHECK_LE(fabric.receive_posts, 320 / 6 + 1);
    BOOST_CHECK_EQUAL(fabric.registrations, registrations);
    BOOST_CHECK_EQUAL(counters().mws_allocated, 32);
}

BOOST_AUTO_TEST_CASE(short_sends_share_blocks_and_so_seldom_need_a_signal) {
    open();
    const std::size_t pinned = fabric.pinned;
    for (int i = 0; i < 600; ++i) {
        exchange(*this, {});
    }
    // Each takes 128 bytes. A signal is needed when seven of the eight blocks are full.
    BOOST_CHECK_EQUAL(std::ranges::count(fabric.posts, 'N'), 600 / (7 * 4096 / 128));
    BOOST_CHECK_EQUAL(fabric.pinned, pinned);
}

BOOST_AUTO_TEST_CASE(headers_come_from_small_slabs_that_grow_with_the_depth) {
    open();
    const unsigned registrations = fabric.registrations;
    const std::size_t pinned = fabric.pinned;
    BOOST_CHECK_LE(pinned, test::idle_connection_size());
    for (int i = 0; i < 128; ++i) {
        submit();
    }
    BOOST_CHECK_GT(fabric.registrations, registrations);
    BOOST_CHECK_EQUAL(fabric.pinned - pinned, 128 * kib * (fabric.registrations - registrations));
}

BOOST_AUTO_TEST_CASE(short_reply_frees_its_large_buffer_still_registered_before_completing) {
    open();
    const Order order{.max_reply = mib};
    const Job& first = submit(order);
    settle();
    const std::uint64_t buffer = server.calls.at(0).pieces().at(0).offset;
    const unsigned registrations = fabric.registrations;
    server.answer(server.take());
    const xprt::Call& call = *first.call;
    inside = [&](Job*) { BOOST_CHECK(call.loans.reply.buffer().empty()); };
    settle();
    inside = [](Job*) {};
    BOOST_CHECK_EQUAL(first.code, 0);
    BOOST_CHECK_EQUAL(counters().long_replies, 1);
    BOOST_CHECK_EQUAL(exchange(*this, order).pieces().at(0).offset, buffer);
    BOOST_CHECK_EQUAL(fabric.registrations, registrations);
}

BOOST_AUTO_TEST_SUITE_END()
