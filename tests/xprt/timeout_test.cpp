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

BOOST_AUTO_TEST_CASE(soft_call_gets_no_extra_try_from_a_coarse_clock) {
    clock.lag = 4ms;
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

BOOST_AUTO_TEST_SUITE_END()
