// The rules for trying again, with no transport around them.

#include "xprt/requester/retry_policy.hpp"

#include <boost/test/unit_test.hpp>

using namespace std::chrono_literals;
using namespace xprtrdma;
using namespace xprtrdma::xprt;
using Verdict = RetryPolicy::Verdict;

BOOST_AUTO_TEST_SUITE(retry_policy)

BOOST_AUTO_TEST_CASE(hard_waits_longer_after_each_timeout_and_soft_does_not) {
    Settings settings;
    settings.timeo = 60s;
    settings.hard = true;
    const RetryPolicy hard(settings);
    BOOST_CHECK(hard.reply_timeout({}) == 60s);
    BOOST_CHECK(hard.reply_timeout({.timeouts = 2}) == 180s);
    BOOST_CHECK(hard.reply_timeout({.timeouts = UINT16_MAX}) == 600s);
    settings.hard = false;
    BOOST_CHECK(RetryPolicy(settings).reply_timeout({.timeouts = 2}) == 60s);
}

BOOST_AUTO_TEST_CASE(a_lost_call_is_resent_only_if_it_may_be_and_has_time_left) {
    const Time now(1h);
    const auto verdict = [&](Resend resend, const History& history, bool timed_out = false) {
        return RetryPolicy::after_disconnect(resend, history, timed_out, now);
    };
    BOOST_CHECK(verdict(Resend::transport, {.deadline = now + 1ns}) == Verdict::resend);
    BOOST_CHECK(verdict(Resend::transport, {.deadline = now}) == Verdict::time_out);
    BOOST_CHECK(verdict(Resend::upper, {}) == Verdict::hand_back);
    BOOST_CHECK(verdict(Resend::nobody, {}) == Verdict::not_resendable);
    BOOST_CHECK(verdict(Resend::nobody, {}, true) == Verdict::time_out);
    BOOST_CHECK(verdict(Resend::transport, {.suspect = true}) == Verdict::resend);
}

BOOST_AUTO_TEST_CASE(credits_of_abandoned_calls_are_reclaimed_only_where_that_fails_no_other) {
    const auto reclaims = RetryPolicy::should_reclaim_credits;
    BOOST_CHECK(!reclaims({}, true));
    BOOST_CHECK(reclaims({.overdue_abandoned = 1}, false));
    BOOST_CHECK(reclaims({.awaited = 2, .overdue_abandoned = 2}, true));
    BOOST_CHECK(!reclaims({.awaited = 2, .overdue_abandoned = 2}, false));
    BOOST_CHECK(!reclaims({.awaited = 3, .overdue_abandoned = 2}, true));
    BOOST_CHECK(!reclaims({.awaited = 1, .all_resendable = false, .overdue_abandoned = 9}, true));
}

BOOST_AUTO_TEST_CASE(reconnects_back_off_less_far_while_calls_wait) {
    BOOST_CHECK(RetryPolicy::reconnect_delay(0, false) == 0ms);
    BOOST_CHECK(RetryPolicy::reconnect_delay(3, false) == 40ms);
    BOOST_CHECK(RetryPolicy::reconnect_delay(UINT32_MAX, true) == 700ms);
    BOOST_CHECK(RetryPolicy::reconnect_delay(UINT32_MAX, false) == 2s);
}

BOOST_AUTO_TEST_SUITE_END()
