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
            // The second connection shares the protection domain, and stays up.
            rig.open(2);
            Order order = read_in_place;
            order.timeout = 1s;
            Job& job = rig.submit(order);
            rig.settle();
            const Piece sink = rig.server.calls.at(0).writes.at(0).at(0);
            cancel ? rig.cancel(job) : rig.pass(1s);
            BOOST_CHECK_EQUAL(job.code, cancel ? ECANCELED : ETIMEDOUT);
            for (Link* link : rig.fabric.links) {
                BOOST_CHECK(!link->reach(sink.handle, sink.offset, 1, mr::Access::remote_write));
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
