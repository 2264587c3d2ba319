// Scarce memory and a full queue.

#include <boost/test/unit_test.hpp>

#include "tests/xprt/steps.hpp"

using namespace model;

namespace {

constexpr Order large_reply{.max_reply = 512 * kib};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(pressure, Rig)

BOOST_AUTO_TEST_CASE(calls_queue_at_either_limit_and_go_on) {
    for (const auto strategy : strategies) {
        for (const bool own_limit : {true, false}) {
            Rig rig;
            rig.settings.memory.strategy = strategy;
            (own_limit ? rig.settings.memory.max_pinned : rig.fabric.pin_limit) = 2 * mib;
            rig.open();
            submit_many(rig, 10, large_reply);
            rig.pass(30s);
            BOOST_CHECK_EQUAL(rig.server.calls.size(), 3);
            rig.serve();
            BOOST_CHECK_EQUAL(succeeded(rig), 11);
        }
    }
}

BOOST_AUTO_TEST_CASE(call_that_can_never_fit_fails_with_the_remedy) {
    settings.memory.max_pinned = mib;
    open();
    const Job& large = submit({.max_reply = mib});
    const Job& small = submit();
    pass(1s);
    serve();
    BOOST_CHECK(large.code == ENOMEM && large.says("maxpinned"));
    BOOST_CHECK_EQUAL(small.code, 0);
}

BOOST_AUTO_TEST_CASE(each_shortage_is_waited_out_afresh) {
    open();
    fail_at(*this, Step::pin, ENOMEM);
    Job& first = submit(large_reply);
    cancel(first);
    pass(1h);
    const Job& second = submit(large_reply);
    pass(500ms);
    heal(*this);
    pass(20ms);
    serve();
    BOOST_CHECK_EQUAL(second.code, 0);
}

BOOST_AUTO_TEST_CASE(full_queue_pushes_back) {
    settings.max_queue = 5;
    server.grant = 2;
    open();
    submit_many(*this, 5);
    BOOST_CHECK_EQUAL(submit().code, EAGAIN);
    server.answer(server.take());
    settle();
    BOOST_CHECK_EQUAL(submit().code, Job::unfinished);
}

BOOST_AUTO_TEST_CASE(idle_transport_frees_its_buffers_and_then_sleeps) {
    open();
    submit_many(*this, 4, large_reply);
    serve();
    pass(4s);
    BOOST_CHECK_GT(fabric.pinned, 2 * mib);
    pass(2s);
    BOOST_CHECK_EQUAL(fabric.pinned, 256 * kib);
    pass(1h);
    BOOST_CHECK(clock.due == never);
}

BOOST_AUTO_TEST_SUITE_END()
