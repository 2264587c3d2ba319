// What real adapters do while a connection is being made, and what a dma-buf needs of one.

#include <boost/test/unit_test.hpp>

#include "tests/xprt/rig.hpp"

using namespace model;

namespace {

constexpr Order read_into_dmabuf{.shape = {.result = 1}, .dmabuf = true};

/// Fails one step with `code`, after it has succeeded `skipped` times, and then `times` times.
void fail_after(Rig& rig, Step failing, int code, int skipped, int times) {
    rig.fabric.fail = [=](Step step, unsigned) mutable {
        return step == failing && skipped-- <= 0 && times-- > 0 ? code : 0;
    };
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(adapters, Rig)

BOOST_AUTO_TEST_CASE(auto_falls_back_however_the_first_or_the_second_bind_fails) {
    for (const int code : {EOPNOTSUPP, ECONNRESET, EIO}) {
        for (const int good_binds : {0, 1}) {
            Rig rig;
            fail_after(rig, Step::bind, code, good_binds, 1);
            rig.open();
            BOOST_CHECK_EQUAL(rig.transport->strategy(), "bounce");
            BOOST_CHECK_EQUAL(rig.counters().connect_failures, 0U);
        }
    }
}

BOOST_AUTO_TEST_CASE(auto_falls_back_when_a_bind_never_completes) {
    fabric.silent_binds = true;
    start();
    pass(settings.connect_timeout);
    BOOST_CHECK(transport->state() == xprt::Transport::State::open);
    BOOST_CHECK_EQUAL(transport->strategy(), "bounce");
}

BOOST_AUTO_TEST_CASE(frwr_by_name_says_what_to_use_when_a_bind_never_completes) {
    fabric.silent_binds = true;
    settings.memory.strategy = mr::StrategyWanted::frwr;
    start();
    pass(settings.connect_timeout);
    BOOST_CHECK(transport->state() == xprt::Transport::State::closed);
    BOOST_CHECK(std::string(transport->last_fault().text()).ends_with("use strategy=fmr"));
}

BOOST_AUTO_TEST_CASE(frwr_by_name_keeps_the_errno_of_a_server_that_hangs_up_during_the_probe) {
    settings.memory.strategy = mr::StrategyWanted::frwr;
    fail_after(*this, Step::bind, ECONNRESET, 0, 1);
    start();
    settle();
    BOOST_CHECK_EQUAL(transport->last_fault().code(), ECONNRESET);
}

BOOST_AUTO_TEST_CASE(a_stale_connection_is_tried_again_at_once_but_not_for_ever) {
    fail_after(*this, Step::connect, ESTALE, 0, 2);
    const Time before = clock.time;
    open();
    BOOST_CHECK(clock.time == before && fabric.attempts == 3);

    fail_after(*this, Step::connect, ESTALE, 0, 1000);
    link().cut();
    settle();
    BOOST_CHECK_EQUAL(fabric.attempts, 3U + 17U);
}

BOOST_AUTO_TEST_CASE(a_port_that_goes_down_moves_calls_to_another_path_and_blames_none) {
    open(2);
    const Job& job =
        submit({.shape = {.result = 8192}, .registered = true, .history = {.lost = true}});
    settle();
    const unsigned port = job.last_port;
    fabric.fail = [port](Step, unsigned at) { return at == port ? ENETDOWN : 0; };
    server.calls.front().link->cut(ENETDOWN);
    const Time before = clock.time;
    serve();
    BOOST_CHECK(job.code == 0 && job.last_port != port && clock.time == before);
    BOOST_CHECK(!job.history.suspect);
}

BOOST_AUTO_TEST_CASE(queues_lose_their_inline_data_and_then_halve_until_they_can_be_pinned) {
    std::string asked;
    fabric.queues_fit = [&](const xprt::QueueSizes& sizes) {
        asked += std::to_string(sizes.send) + '/' + std::to_string(sizes.inline_data) + ' ';
        return sizes.receive < 100;
    };
    server.grant = 128;
    open();
    BOOST_CHECK_EQUAL(asked, "512/256 512/0 256/0 128/0 64/0 49/0 49/0 ");
    // Of 76 receives, 24 are for callbacks and for posting ahead.
    BOOST_CHECK_EQUAL(transport->paths()[0].connection()->credits(), 52U);
}

BOOST_AUTO_TEST_CASE(idle_buffers_give_way_to_queues_before_those_shrink) {
    open();
    submit({.shape = {.result = 200'000}});
    serve();
    std::vector<std::uint32_t> asked;
    fabric.queues_fit = [&](const xprt::QueueSizes& sizes) {
        asked.push_back(sizes.inline_data);
        return fabric.pinned < 200'000;
    };
    link().cut();
    settle();
    BOOST_TEST(asked == (std::vector{256U, 256U}), boost::test_tools::per_element());
    BOOST_CHECK(transport->paths()[0].up());
}

BOOST_AUTO_TEST_CASE(a_dmabuf_call_waits_for_a_connection_that_offers_no_invalidation) {
    open();
    const Job& earlier = submit({.resend = Resend::nobody});
    const Job& job = submit(read_into_dmabuf);
    settle();
    BOOST_CHECK_EQUAL(job.sends, 0U);
    serve();
    BOOST_CHECK(earlier.code == 0 && job.code == 0 && job.sends == 1);
    BOOST_CHECK(link().our_data == Server::private_data(8, 8, false));
    BOOST_CHECK_EQUAL(counters().connections_lost + counters().copied_bytes, 0U);
}

BOOST_AUTO_TEST_CASE(a_dmabuf_call_does_not_wait_for_a_cancelled_one) {
    open();
    cancel(submit());
    const Job& job = submit(read_into_dmabuf);
    settle();
    BOOST_CHECK_EQUAL(job.sends, 1U);
}

BOOST_AUTO_TEST_CASE(a_dmabuf_that_a_device_refuses_once_fails_one_call_at_once) {
    settings.memory.strategy = mr::StrategyWanted::fmr;
    open();
    const Job& refused = submit(read_into_dmabuf);
    const Job& next = submit(read_into_dmabuf);
    fabric.remove_device(0);
    int failures = 1;
    fabric.fail = [&](Step step, unsigned) {
        return step == Step::pin && transport->paths()[0].up() && failures-- > 0 ? ENOMEM : 0;
    };
    pass(100ms, [&] { serve(); });
    BOOST_CHECK(refused.code == ENOMEM && refused.says("dma-buf") && next.code == 0);
    BOOST_CHECK_EQUAL(counters().memory_waits, 0U);
}

BOOST_AUTO_TEST_CASE(a_dmabuf_call_that_would_be_a_long_call_fails) {
    for (const auto strategy : strategies) {
        Rig rig;
        rig.settings.memory.strategy = strategy;
        rig.open();
        const Job& job = rig.submit({.shape = {.head = 5000, .item = 8}, .dmabuf = true});
        rig.serve();
        BOOST_CHECK(job.code == EINVAL && job.sends == 0);
    }
}

BOOST_AUTO_TEST_CASE(prereg_makes_a_warm_call_without_registering_or_binding) {
    settings.memory.strategy = mr::StrategyWanted::prereg;
    open();
    const Order through_the_pool{.shape = {.item = 8192, .result = 8192}};
    submit(through_the_pool);
    serve();
    const Job& in_place = submit(read_in_place);
    const unsigned registrations = fabric.registrations;
    const Job& pooled = submit(through_the_pool);
    serve();
    BOOST_CHECK(in_place.code == 0 && pooled.code == 0);
    BOOST_CHECK_EQUAL(fabric.registrations, registrations);
    BOOST_CHECK_EQUAL(fabric.posts.find_first_of("bBiI"), std::string::npos);
    BOOST_CHECK_EQUAL(counters().registrations + counters().local_invalidations, 0U);
}

BOOST_AUTO_TEST_CASE(bounce_reuses_an_unanswered_buffer_only_after_its_connection) {
    settings.memory.strategy = mr::StrategyWanted::bounce;
    open();
    const auto buffer_of = [&](Job& job) {
        settle();
        const std::uint64_t address = server.calls.back().writes.at(0).at(0).offset;
        cancel(job);
        return address;
    };
    const std::uint64_t first = buffer_of(submit(read_in_place));
    const std::uint64_t second = buffer_of(submit(read_in_place));
    BOOST_CHECK_NE(second, first);
    BOOST_CHECK_EQUAL(counters().connects, 1U);

    link().cut();
    settle();
    const std::uint64_t third = buffer_of(submit(read_in_place));
    BOOST_CHECK(third == first || third == second);
}

BOOST_AUTO_TEST_SUITE_END()
