// Credits, memory and time: what one client can take, and what it leaves to the others.

#include "tests/responder/rig.hpp"

namespace {
thread_local std::size_t allocations = 0;
}

// The linker sends this program's and the library's operator new through here.
extern "C" void* __real__Znwm(std::size_t size);
extern "C" void* __wrap__Znwm(std::size_t size) {
    ++allocations;
    return __real__Znwm(size);
}

namespace xprtrdma::xprt::test {
namespace {

using namespace std::chrono_literals;

Data plain(std::uint32_t xid, std::uint32_t credit = 8) {
    return Message{.xid = xid, .credit = credit}.encode() + words({xid});
}

Data long_call(Requester& requester, std::size_t size) {
    return Message{.proc = 1}.read(0, {requester.lend(words({7}) + Data(size - 4))}).encode();
}

/// A TCP connection that never sends its MPA request.
Descriptor connect_silently(const Address& server) {
    Descriptor silent(socket(AF_INET, SOCK_STREAM, 0));
    BOOST_REQUIRE_EQUAL(connect(silent.get(), server.get(), server.size()), 0);
    return silent;
}

BOOST_AUTO_TEST_SUITE(limits)

BOOST_AUTO_TEST_CASE(grant_is_what_was_asked_within_one_and_slots) {
    Rig rig("slots=100");
    Requester& client = rig.connect();
    for (const auto& [asked, granted] : {std::pair{0U, 1U}, {40, 40}, {~0U, 100}, {2, 2}}) {
        BOOST_CHECK(rig.ask(client, plain(1, asked)) == plain(1, granted));
    }
}

BOOST_AUTO_TEST_CASE(buffers_are_as_large_as_the_client_needs_and_no_larger) {
    const auto pinned = [](const char* options) {
        Rig rig(options);
        rig.ask(rig.connect({false, 4 * kib, 4 * kib}), plain(1, 100));
        return rig.responder.counters().pinned_bytes;
    };
    BOOST_CHECK_GT(pinned("inline=4k"), 400 * kib);
    BOOST_CHECK_EQUAL(pinned("inline=64k"), pinned("inline=4k"));
}

BOOST_AUTO_TEST_CASE(every_credit_has_a_receive_and_a_round_has_one_flush) {
    // The second budget cannot pin a receive for every slot.
    for (const bool tight : {false, true}) {
        Rig rig(tight ? "slots=100,inline=16k,maxpinned=1m" : "slots=100");
        Requester& client = rig.connect({false, 16 * kib, 16 * kib});
        const std::uint32_t grant = load32(&rig.ask(client, plain(0, 100))[8]);
        BOOST_CHECK_EQUAL(grant < 100, tight);
        for (int burst = 0; burst < 3; ++burst) {
            const std::uint64_t posts = rig.responder.counters().send_posts;
            for (std::uint32_t xid = 1; xid < grant; ++xid) {
                client.stage(plain(xid, 100));
            }
            client.send(plain(grant, 100));
            for (std::uint32_t xid = 1; xid <= grant; ++xid) {
                BOOST_CHECK(rig.await(client) == plain(xid, grant));
            }
            BOOST_CHECK(tight || rig.responder.counters().send_posts - posts == 1);
        }
    }
}

BOOST_AUTO_TEST_CASE(overrunning_the_grant_ends_only_that_connection) {
    Rig rig("slots=8");
    Requester& greedy = rig.connect();
    Requester& other = rig.connect();
    for (std::uint32_t xid = 0; xid < 100; ++xid) {
        greedy.stage(plain(xid));
    }
    greedy.send(plain(100));
    rig.until([&] { return greedy.broken(); });
    BOOST_CHECK(rig.ask(other, plain(1)) == plain(1));
}

BOOST_AUTO_TEST_CASE(slow_calls_end_the_round_and_clients_take_turns) {
    Rig rig;
    Requester& busy = rig.connect();
    Requester& other = rig.connect();
    rig.ask(busy, plain(0, 64));
    rig.xids.clear();
    rig.work = 4ms;
    for (std::uint32_t xid = 1; xid < 64; ++xid) {
        busy.stage(plain(xid, 64));
    }
    busy.send(plain(64, 64));
    rig.until([&] { return !rig.xids.empty(); });
    BOOST_CHECK_EQUAL(rig.xids.size(), 3U);
    rig.ask(other, plain(99));
    BOOST_CHECK_LT(rig.xids.size(), 64U);
    rig.until([&] { return busy.received.size() == 64; });
}

BOOST_AUTO_TEST_CASE(unused_reply_buffer_receives_the_next_call) {
    Rig rig;
    Requester& client = rig.connect();
    rig.ask(client, Message{.reply = Pieces{client.lend(Data(mib))}}.encode() + words({7}));
    const std::uint64_t pins = rig.responder.counters().pins;
    const Data call = long_call(client, 100 * kib);
    BOOST_CHECK(rig.ask(client, call) == plain(7));
    BOOST_CHECK_EQUAL(rig.responder.counters().pins, pins);
    // There is one spare. Once used, it is in the pool, among buffers of another size.
    rig.ask(client, call);
    BOOST_CHECK_EQUAL(rig.responder.counters().pins, pins + 1);
}

BOOST_AUTO_TEST_CASE(warm_calls_allocate_and_pin_nothing) {
    Rig rig;
    rig.xids.reserve(1000);
    rig.results = opaque(pattern<Data>(20001));
    rig.item = Extent{8, 20001};
    Requester& client = rig.connect();
    const Piece sink = client.lend(Data(30000));
    Message wire{.proc = 1, .writes = {{sink}}};
    wire.read(0, cut(client.lend(words({7}) + pattern<Data>(9000)), 1000));
    const std::array calls{plain(7), wire.encode(),
                           Message{.reply = {{sink}}}.encode() + words({7})};

    const auto cost = [&] {
        std::size_t made = 0;
        const std::uint64_t pins = rig.responder.counters().pins;
        for (std::size_t i = 0; i < 90; ++i) {
            client.send(calls[i % calls.size()]);
            for (int turn = 0; client.received.empty() && turn < 1'000'000; ++turn) {
                const std::size_t before = allocations;
                rig.serve();
                made += allocations - before;
                client.run();
            }
            rig.await(client);
        }
        return made + rig.responder.counters().pins - pins;
    };
    BOOST_CHECK_GT(cost(), 0U);
    BOOST_CHECK_EQUAL(cost(), 0U);
}

BOOST_AUTO_TEST_CASE(calls_without_a_reply_free_their_receives_and_buffers) {
    Rig rig("slots=1,maxpinned=1m");
    Requester& client = rig.connect();
    const Data call = long_call(client, 256 * kib);
    rig.results.reset();
    for (std::size_t sent = 1; sent <= 40; ++sent) {
        client.send(call);
        rig.until([&] { return rig.xids.size() == sent; });
    }
    rig.results = Data{};
    BOOST_CHECK(rig.ask(client, plain(1)) == plain(1, 1));
}

BOOST_AUTO_TEST_CASE(maxmsg_bounds_calls_and_replies) {
    Rig rig("maxmsg=64k");
    Requester& client = rig.connect();
    const Data chunk_error = words({7, 1, 8, 4, 2});
    BOOST_CHECK(rig.ask(client, long_call(client, 64 * kib)) == plain(7));
    BOOST_CHECK(rig.ask(client, long_call(client, 64 * kib + 4)) == chunk_error);

    const Pieces sink{client.lend(Data(mib))};
    const Data call = Message{.reply = sink}.encode() + words({7});
    rig.results = Data(64 * kib - 4);
    BOOST_CHECK(rig.ask(client, call) ==
                (Message{.proc = 1, .reply = filled(sink, 65536)}.encode()));
    rig.results = Data(64 * kib);
    BOOST_CHECK(rig.ask(client, call) == chunk_error);
}

BOOST_AUTO_TEST_CASE(call_that_can_never_be_pinned_is_refused) {
    Rig rig("maxpinned=1m");
    Requester& client = rig.connect();
    BOOST_CHECK(rig.ask(client, long_call(client, 2 * mib)) == words({7, 1, 8, 4, 2}));
    BOOST_CHECK(rig.ask(client, long_call(client, 256 * kib)) == plain(7));
}

BOOST_AUTO_TEST_CASE(maxconn_refuses_clients_and_a_silent_one_gives_way) {
    Rig rig("maxconn=2");
    Requester& first = rig.connect();
    const Descriptor silent = connect_silently(rig.responder.address());
    rig.until([&] { return rig.connections() == 2; });
    BOOST_CHECK(rig.connect().connected());
    BOOST_CHECK(rig.connect().broken());
    BOOST_CHECK(rig.ask(first, plain(1)) == plain(1));

    rig.requesters.pop_front();
    rig.until([&] { return rig.connections() == 1; });
    BOOST_CHECK(rig.connect().connected());
}

BOOST_AUTO_TEST_CASE(unfinished_handshake_ends_at_connect_timeout_but_an_idle_client_stays) {
    Rig rig("connect_timeout=5");
    Requester& idle = rig.connect();
    const Descriptor silent = connect_silently(rig.responder.address());
    rig.until([&] { return rig.connections() == 2; });
    rig.timer.time += 4999ms;
    rig.serve();
    BOOST_CHECK_EQUAL(rig.connections(), 2U);
    rig.timer.time += 1ms;
    rig.serve();
    BOOST_CHECK_EQUAL(rig.connections(), 1U);
    rig.timer.time += 24h;
    BOOST_CHECK(rig.ask(idle, plain(1)) == plain(1));
}

BOOST_AUTO_TEST_CASE(stalled_client_holds_only_its_share_and_only_until_timeo) {
    for (const bool answers_no_reads : {true, false}) {
        Rig rig("timeo=100");
        Requester& other = rig.connect();
        rig.ask(other, plain(1));
        const std::uint64_t baseline = rig.responder.counters().pinned_bytes;

        Requester& stalled = rig.connect();
        rig.ask(stalled, plain(1, 64));
        const Data call = answers_no_reads
                              ? long_call(stalled, mib)
                              : Message{.reply = {{stalled.lend(Data(mib))}}}.encode() + words({7});
        stalled.stalled = true;
        rig.results = Data(mib - 4);
        for (int i = 0; i < 64; ++i) {
            stalled.send(call);
        }
        rig.until([&] { return rig.responder.counters().pinned_bytes > baseline + 4 * mib; });
        rig.results = Data{};
        BOOST_CHECK(rig.ask(other, plain(2)) == plain(2));
        BOOST_CHECK_LT(rig.responder.counters().pinned_bytes, baseline + 9 * mib);

        rig.timer.time += 9s;
        rig.serve();
        BOOST_CHECK_EQUAL(rig.connections(), 2U);
        // The socket may yet take a little more, which counts as progress.
        rig.until([&] {
            rig.timer.time += 1s;
            return rig.connections() == 1;
        });
        BOOST_CHECK_EQUAL(rig.responder.counters().timeouts, 1U);
        BOOST_CHECK_EQUAL(rig.responder.counters().pinned_bytes, baseline);
    }
}

BOOST_AUTO_TEST_CASE(stalled_client_loses_memory_that_another_needs) {
    Rig rig("maxpinned=2m");
    Requester& waiting = rig.connect();
    Requester& stalled = rig.connect();
    stalled.stalled = true;
    stalled.send(long_call(stalled, mib));
    rig.until([&] { return rig.responder.counters().long_calls == 1; });
    waiting.send(long_call(waiting, mib));
    rig.until([&] { return rig.responder.counters().memory_waits == 1; });
    BOOST_CHECK(rig.ask(rig.connect(), plain(1)) == plain(1));

    rig.timer.time += 2s;
    BOOST_CHECK(rig.await(waiting) == plain(7));
    BOOST_CHECK_EQUAL(rig.responder.counters().timeouts, 1U);
}

BOOST_AUTO_TEST_CASE(clients_share_a_budget_that_holds_one_call) {
    Rig rig("maxpinned=2m");
    for (int i = 0; i < 3; ++i) {
        rig.ask(rig.connect(), plain(1));
    }
    for (Requester& client : rig.requesters) {
        const Data call = long_call(client, mib);
        for (int i = 0; i < 4; ++i) {
            client.send(call);
        }
    }
    rig.until([&] { return rig.requesters[0].received.size() == 4; });
    for (Requester& client : rig.requesters) {
        BOOST_CHECK_GE(client.received.size(), 2U);
    }
    for (Requester& client : rig.requesters) {
        for (int i = 0; i < 4; ++i) {
            BOOST_CHECK(rig.await(client) == plain(7));
        }
    }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace xprtrdma::xprt::test
