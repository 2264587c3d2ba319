// Connections that are lost and made again, on one path or several.

#include <boost/test/unit_test.hpp>

#include "tests/support/log.hpp"
#include "tests/xprt/steps.hpp"

using namespace model;
using State = xprt::Transport::State;

BOOST_FIXTURE_TEST_SUITE(recovery, Rig)

BOOST_AUTO_TEST_CASE(new_connection_starts_with_one_credit_and_its_own_thresholds) {
    open();
    submit_many(*this, 32, {{.head = 2000}});
    BOOST_CHECK_EQUAL(server.calls.size(), 32);
    const Message before = server.calls.at(0);
    fabric.private_data = {};
    link().cut();
    settle();
    BOOST_REQUIRE_EQUAL(server.calls.size(), 1);
    BOOST_CHECK_EQUAL(server.calls[0].xid, before.xid);
    BOOST_CHECK(before.proc == rdma_msg && server.calls[0].proc == rdma_nomsg);
    serve();
    BOOST_CHECK_EQUAL(succeeded(*this), 33);
}

BOOST_AUTO_TEST_CASE(attempts_back_off_and_less_so_while_a_call_waits) {
    open();
    fail_at(*this, Step::connect, ECONNREFUSED);
    link().cut();
    BOOST_CHECK_EQUAL(history(*this, 5s, fabric.attempts),
                      "0 10 30 70 150 310 630 1270 2550 4550 ");
    const Job& job = submit();
    BOOST_CHECK_EQUAL(history(*this, 1s, fabric.attempts), "250 950 ");
    heal(*this);
    pass(700ms);
    serve();
    BOOST_CHECK_EQUAL(job.code, 0);
}

BOOST_AUTO_TEST_CASE(each_loss_is_followed_by_its_recovery_at_the_same_level) {
    const test::Warnings warnings;
    open(2);
    fail_at(*this, Step::connect, ECONNREFUSED, 1);
    link(0).cut();
    link(1).cut();
    pass(1s);
    BOOST_CHECK_EQUAL(warnings.count("lost the connection"), 2);
    BOOST_CHECK(warnings.lines.back().starts_with("reconnected to 127.0.0.1:2 "));
    heal(*this);
    pass(2s);
    BOOST_CHECK(warnings.lines.back().starts_with("reconnected to 127.0.0.1:1 "));

    // A connection that this side drops is no loss.
    Job& job = submit(read_in_place);
    settle();
    cancel(job);
    settle();
    BOOST_CHECK_EQUAL(counters().reconnects, 3);
    BOOST_CHECK_EQUAL(warnings.lines.size(), 4);
}

BOOST_AUTO_TEST_CASE(reply_to_a_cancelled_call_also_shows_that_the_server_is_back) {
    const test::Warnings warnings;
    open();
    Job& job = submit();
    pass(settings.timeo + 1s);
    BOOST_CHECK_EQUAL(warnings.count("server not responding"), 1);
    cancel(job);
    serve();
    BOOST_CHECK(warnings.lines.back().starts_with("server OK"));
}

BOOST_AUTO_TEST_CASE(provider_that_says_eagain_is_backed_off_like_any_other) {
    open();
    fail_at(*this, Step::connect, EAGAIN);
    link().cut();
    BOOST_CHECK_EQUAL(history(*this, 100ms, fabric.attempts), "0 10 30 70 ");
}

BOOST_AUTO_TEST_CASE(paths_on_one_route_connect_two_at_a_time) {
    one_route = true;
    open(16);
    fabric.black_hole = true;
    for (Link* each : fabric.links) {
        each->cut();
    }
    const Job& job = submit();
    const unsigned attempts = fabric.attempts;
    pass(5s);
    BOOST_CHECK_EQUAL(fabric.attempts - attempts, 2);
    fabric.black_hole = false;
    pass(20s);
    serve();
    BOOST_CHECK_EQUAL(job.code, 0);
    BOOST_CHECK_EQUAL(counters().reconnects, 16);
}

BOOST_AUTO_TEST_CASE(opening_ends_at_the_connect_deadline) {
    fabric.black_hole = true;
    start();
    pass(9999ms);
    BOOST_CHECK(transport->state() == State::opening);
    pass(1ms);
    BOOST_CHECK(transport->state() == State::closed);
    BOOST_CHECK_EQUAL(transport->last_fault().code(), ETIMEDOUT);
}

BOOST_AUTO_TEST_CASE(server_that_accepts_and_drops_every_connection_fails_no_call) {
    server.grant = 1;
    open();
    const Job& first = submit();
    const Job& behind = submit();
    pass(10min, [&] { serve_or_drop(*this, [](const Message&) { return true; }); });
    BOOST_CHECK_GT(counters().connections_lost, 800);
    pass(1s, [&] { serve(); });
    BOOST_CHECK(first.code == 0 && behind.code == 0);
}

BOOST_AUTO_TEST_CASE(path_that_accepts_and_drops_fails_no_call_while_another_works) {
    open(2);
    for (int round = 0; round < 20; ++round) {
        submit_many(*this, 3);
        pass(3s, [&] {
            for (; !server.calls.empty(); settle()) {
                const Server::Call call = server.take();
                call.link->port == 1 ? call.link->cut() : server.answer(call);
            }
        });
    }
    BOOST_CHECK_GE(counters().connections_lost, 20);
    BOOST_CHECK_EQUAL(succeeded(*this), jobs.size());
}

BOOST_AUTO_TEST_CASE(call_that_is_not_to_be_resent_fails_only_if_it_was_sent) {
    server.grant = 1;
    open();
    const Job& sent = submit({.resend = Resend::nobody});
    const Job& queued = submit({.resend = Resend::nobody});
    link().cut();
    serve();
    BOOST_CHECK(sent.code == ECONNRESET && sent.says("may have run") && sent.sends == 1);
    BOOST_CHECK_EQUAL(queued.code, 0);
}

BOOST_AUTO_TEST_CASE(auto_retreats_when_the_trial_bind_fails_and_stays_there) {
    fail_at(*this, Step::bind, EOPNOTSUPP);
    open();
    heal(*this);
    link().cut();
    settle();
    BOOST_CHECK_EQUAL(transport->strategy(), "bounce");
    BOOST_CHECK(link().our_data == Server::private_data(8, 8, false));
}

BOOST_AUTO_TEST_CASE(auto_keeps_frwr_once_it_has_worked) {
    open();
    BOOST_CHECK(link().our_data == Server::private_data(8, 8, true));
    fail_at(*this, Step::bind, EOPNOTSUPP);
    link().cut();
    const Job& job = submit({.timeout = 5s});
    pass(5s);
    BOOST_CHECK_EQUAL(transport->strategy(), "frwr");
    BOOST_CHECK(job.code == ETIMEDOUT);
    BOOST_CHECK_EQUAL(transport->last_fault().code(), EOPNOTSUPP);
}

BOOST_AUTO_TEST_CASE(call_made_before_a_device_removal_is_reported_rides_through) {
    for (const auto strategy : strategies) {
        Rig rig;
        rig.settings.memory.strategy = strategy;
        rig.open();
        rig.fabric.remove_device(0);
        const Job& job = rig.submit({{.result = 8192}});
        rig.serve();
        BOOST_CHECK_MESSAGE(job.code == 0, job.text);
        BOOST_CHECK_EQUAL(rig.counters().device_removals, 1);
    }
}

BOOST_AUTO_TEST_CASE(calls_take_the_path_with_most_room_leave_a_dead_one_and_return) {
    open(2);
    submit_many(*this, 8);
    BOOST_CHECK(calls_on(*this, 1) == 4 && calls_on(*this, 2) == 4);
    for (std::size_t i = 8; i-- > 0;) {
        if (server.calls[i].link->port == 1) {
            server.answer(server.take(i));
        }
    }
    settle();
    submit_many(*this, 4);
    BOOST_CHECK(calls_on(*this, 1) == 4 && calls_on(*this, 2) == 4);

    fail_at(*this, Step::connect, EHOSTUNREACH, 1);
    link().cut();
    settle();
    BOOST_CHECK_EQUAL(calls_on(*this, 2), 8);
    serve();
    heal(*this);
    pass(2s);
    submit();
    serve();
    submit_many(*this, 8);
    BOOST_CHECK(calls_on(*this, 1) == 4 && calls_on(*this, 2) == 4);
}

BOOST_AUTO_TEST_SUITE_END()
