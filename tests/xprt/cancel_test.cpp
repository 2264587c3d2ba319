// Calls that end early, and the fence that they pass.

#include <boost/test/unit_test.hpp>

#include "tests/xprt/steps.hpp"

using namespace model;

BOOST_AUTO_TEST_SUITE(cancelling)

BOOST_AUTO_TEST_CASE(late_write_finds_no_key_after_a_cancel_or_a_timeout) {
    for (const auto strategy : strategies) {
        for (const bool cancel : {true, false}) {
            Rig rig;
            rig.settings.memory.strategy = strategy;
            rig.settings.memory.bounce_copy = 0;
            // The second connection shares the protection domain, and stays up.
            rig.open(2);
            Order order = read_in_place;
            order.timeout = 1s;
            Job& job = rig.submit(order);
            rig.settle();
            const Piece sink = rig.server.calls.at(0).writes.at(0).at(0);
            cancel ? rig.cancel(job) : rig.pass(1s);
            BOOST_CHECK_EQUAL(job.code, cancel ? ECANCELED : ETIMEDOUT);
            // A standing key stays valid, but not on the connection that carried the call.
            const bool standing = strategy == mr::StrategyWanted::prereg;
            for (Link* link : rig.fabric.links) {
                BOOST_CHECK(link->serial != job.last_link);
                BOOST_CHECK(standing ||
                            !link->reach(sink.handle, sink.offset, 1, mr::Access::remote_write));
            }
        }
    }
}

BOOST_FIXTURE_TEST_CASE(call_that_lent_pool_memory_is_cancelled_without_a_reconnect, Rig) {
    open();
    cancel(submit({{.result = 8192}}));
    serve();
    BOOST_CHECK_EQUAL(counters().replies, 2);
    BOOST_CHECK_EQUAL(counters().connects, 1);
    BOOST_CHECK(fabric.exposed.empty());
}

BOOST_FIXTURE_TEST_CASE(cancelled_call_can_be_submitted_again_from_its_own_completion, Rig) {
    open();
    inside = [&](Job* job) { (void)(job->cancelled && submit({.xid = job->xid}).code); };
    cancel(submit());
    serve();
    BOOST_CHECK_EQUAL(jobs.back().code, 0);
    BOOST_CHECK_EQUAL(counters().reconnects, 1);
}

BOOST_FIXTURE_TEST_CASE(cancelled_calls_leave_their_places_in_the_queue, Rig) {
    settings.max_queue = 8;
    open();
    submit_many(*this, 8);
    while (!unfinished.empty()) {
        cancel(*unfinished.back());
    }
    submit_many(*this, 8);
    BOOST_CHECK_EQUAL(unfinished.size(), 8);
    // A call that is refused does not cost the connection, whatever its XID.
    BOOST_CHECK_EQUAL(submit({.xid = jobs[1].xid}).code, EAGAIN);
    serve();
    BOOST_CHECK_EQUAL(succeeded(*this), 9);
    BOOST_CHECK_EQUAL(counters().connects, 1);
}

BOOST_FIXTURE_TEST_CASE(deadline_of_a_cancelled_call_drops_no_connection, Rig) {
    open();
    cancel(submit({.timeout = 1s}));
    pass(59s);
    serve();
    BOOST_CHECK(counters().connects == 1 && counters().timeouts == 0);
}

BOOST_FIXTURE_TEST_CASE(unanswered_cancelled_call_gives_up_its_credit_once_no_other_would_fail,
                        Rig) {
    settings.timeo = 1s;
    open();
    const Order patient{.timeout = 1h, .resend = Resend::nobody, .times_out_at_timeo = false};
    cancel(submit(patient));
    const Job& bystander = submit(patient);
    pass(1min);
    server.answer(server.take(1));
    settle();
    BOOST_CHECK(bystander.code == 0 && counters().connects == 1);
    pass(5s);
    BOOST_CHECK_EQUAL(counters().connects, 2);
}

BOOST_FIXTURE_TEST_CASE(cancelled_calls_that_hold_every_credit_hold_up_the_queue_until_timeo, Rig) {
    server.grant = 2;
    open();
    cancel(submit({.timeout = 1h, .times_out_at_timeo = false}));
    cancel(submit({.timeout = 1h, .times_out_at_timeo = false}));
    const Job& job = submit();
    BOOST_CHECK_EQUAL(history(*this, 61s, job.sends), "60000 ");
}

// The device aborts if a key is revoked twice, or never.
BOOST_AUTO_TEST_CASE(cancel_meets_a_disconnect_at_each_stage_of_a_call) {
    for (const auto strategy : strategies) {
        for (int stage = 0; stage < 10; ++stage) {
            Rig rig;
            rig.settings.memory.strategy = strategy;
            rig.server.invalidates = false;
            rig.open();
            Job& job = rig.submit(read_in_place);
            const Job& other = rig.submit(read_in_place);
            for (int step = 0; step < stage && job.code == Job::unfinished; ++step) {
                if (!rig.link().work() && !rig.wake() && !rig.server.calls.empty()) {
                    rig.server.answer(rig.server.take());
                }
            }
            rig.link().cut();
            if (job.code == Job::unfinished) {
                rig.cancel(job);
            }
            rig.serve();
            BOOST_CHECK(other.code == 0 && rig.fabric.exposed.empty());
        }
    }
}

BOOST_FIXTURE_TEST_CASE(an_owner_that_spins_and_then_sleeps_is_still_woken_for_it, Rig) {
    open();
    cancel(submit());
    transport->process(true);
    BOOST_CHECK(wakeup.requested());
    settle();
    BOOST_CHECK(!wakeup.requested());
}

BOOST_AUTO_TEST_SUITE_END()
