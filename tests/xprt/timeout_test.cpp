// Silent servers and deadlines, on the test's clock.

#include <boost/test/unit_test.hpp>

#include "tests/xprt/steps.hpp"

using namespace model;

BOOST_FIXTURE_TEST_SUITE(timeouts, Rig)

BOOST_AUTO_TEST_CASE(mute_server_with_every_credit_loses_its_connection_at_timeo) {
    server.grant = 4;
    open();
    submit_many(*this, 8);
    BOOST_CHECK_EQUAL(history(*this, 61s, fabric.attempts), "60000 ");
    serve();
    BOOST_CHECK_EQUAL(succeeded(*this), 9);
}

BOOST_AUTO_TEST_CASE(soft_call_is_sent_retrans_more_times_and_fails) {
    settings.hard = false;
    settings.timeo = 1s;
    open();
    const Job& job = submit();
    BOOST_CHECK_EQUAL(history(*this, 10s, job.sends), "1000 2000 ");
    BOOST_CHECK(job.code == ETIMEDOUT && job.ended - job.submitted == 3s);
}

BOOST_AUTO_TEST_CASE(hard_call_waits_longer_each_time_and_never_fails) {
    settings.timeo = 1s;
    open();
    const Job& job = submit();
    BOOST_CHECK_EQUAL(history(*this, 12s, job.sends), "1000 3000 6000 10000 ");
    pass(1h);
    serve();
    BOOST_CHECK_EQUAL(job.code, 0);
}

BOOST_AUTO_TEST_CASE(soft_call_with_no_retrans_is_sent_once) {
    settings.hard = false;
    settings.timeo = 1s;
    settings.retrans = 0;
    open();
    const Job& job = submit();
    pass(2s);
    BOOST_CHECK(job.code == ETIMEDOUT && job.sends == 1);
}

BOOST_AUTO_TEST_CASE(timeout_tells_never_sent_from_may_have_run) {
    server.grant = 1;
    open();
    const Job& sent = submit({.timeout = 2s});
    const Job& queued = submit({.timeout = 1s});
    pass(2s);
    BOOST_CHECK(sent.code == ETIMEDOUT && sent.says("may have run"));
    BOOST_CHECK(queued.code == ETIMEDOUT && queued.says("never sent"));
}

BOOST_AUTO_TEST_CASE(waiting_calls_time_out_each_at_its_own_deadline) {
    server.grant = 2;
    open();
    // Calls join the queue at both ends, before and after the timer has looked at it.
    for (int round = 0; round < 20; ++round) {
        for (int i = 0; i < 10; ++i) {
            submit({.timeout = 100ms + (round * 10 + i) * 37 % 200 * 1ms});
        }
        pass(30ms);
        if (round % 3 == 0 && !fabric.links.empty()) {
            link().cut();
        }
    }
    pass(1s);
    for (const Job& job : jobs) {
        BOOST_CHECK(&job == &jobs.front() ||
                    (job.code == ETIMEDOUT && job.ended == job.submitted + job.order.timeout));
    }
}

BOOST_AUTO_TEST_CASE(call_that_has_its_reply_is_not_taken_for_silence) {
    server.invalidates = false;
    open();
    acknowledges = false;
    Order order = read_in_place;
    order.timeout = 1s;
    const Job& job = submit(order);
    serve();
    const Job& bystander = submit({.resend = Resend::nobody});
    pass(1999ms);
    BOOST_CHECK_EQUAL(job.code, Job::unfinished);
    acknowledges = true;
    serve();
    BOOST_CHECK(job.code == 0 && bystander.code == 0);
    BOOST_CHECK(counters().connects == 1 && counters().timeouts == 0);
}

BOOST_AUTO_TEST_CASE(invalidation_that_never_completes_holds_a_call_for_one_second_more) {
    server.invalidates = false;
    open();
    acknowledges = false;
    Order order = read_in_place;
    order.timeout = 1s;
    const Job& job = submit(order);
    serve();
    pass(3s);
    BOOST_CHECK(job.code == 0 && job.ended - job.submitted == 2s);
    BOOST_CHECK_EQUAL(counters().timeouts, 0);
}

BOOST_AUTO_TEST_CASE(timeout_names_the_path_that_the_call_took_or_waited_for) {
    server.grant = 1;
    open(2);
    fail_at(*this, Step::connect, EHOSTUNREACH, 1);
    link().cut();
    settle();
    const Job& sent = submit({.timeout = 3s});
    const Job& queued = submit({.timeout = 1s});
    pass(2s);
    BOOST_CHECK_MESSAGE(queued.says("127.0.0.1:2 timed out and was never sent"), queued.text);
    fail_at(*this, Step::connect, EHOSTUNREACH);
    server.calls.at(0).link->cut();
    pass(1s);
    BOOST_CHECK_MESSAGE(sent.says("127.0.0.1:2 timed out and may have run"), sent.text);
}

BOOST_AUTO_TEST_SUITE_END()
