// Scarce memory and a full queue.

#include <boost/test/unit_test.hpp>

#include "tests/support/pages.hpp"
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

BOOST_AUTO_TEST_CASE(hard_waits_for_a_device_that_has_run_out_and_soft_does_not) {
    for (const bool hard : {true, false}) {
        Rig rig;
        rig.settings.hard = hard;
        rig.open();
        fail_at(rig, Step::pin, EAGAIN);
        const Job& job = rig.submit({{.result = 100'000}});
        rig.pass(30s);
        heal(rig);
        rig.pass(1s, [&] { rig.serve(); });
        BOOST_CHECK_EQUAL(job.code, hard ? 0 : EAGAIN);
    }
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

BOOST_AUTO_TEST_CASE(refused_call_ends_its_batch) {
    settings.max_queue = 2;
    open();
    const Job& first = submit({.more = true});
    BOOST_CHECK_EQUAL(first.sends, 0);
    BOOST_CHECK_EQUAL(submit({.more = true, .xid = first.xid}).code, EEXIST);
    BOOST_CHECK_EQUAL(first.sends, 1);
    const Job& second = submit({.more = true});
    BOOST_CHECK_EQUAL(submit({.more = true}).code, EAGAIN);
    BOOST_CHECK_EQUAL(second.sends, 1);
}

BOOST_AUTO_TEST_CASE(idle_transport_frees_its_buffers_and_then_sleeps) {
    open();
    submit_many(*this, 4, large_reply);
    serve();
    pass(4s);
    BOOST_CHECK_GT(fabric.pinned, 2 * mib);
    pass(2s);
    BOOST_CHECK_LE(fabric.pinned, test::idle_connection_size());
    pass(1h);
    BOOST_CHECK(clock.due == never);
}

BOOST_AUTO_TEST_CASE(burst_of_small_calls_leaves_room_for_a_large_one) {
    settings.memory.max_pinned = 8 * mib;
    server.grant = 128;
    open(16);
    submit_many(*this, 2048);
    serve();
    const Job& read = submit({.shape = {.result = mib}});
    serve();
    BOOST_CHECK_EQUAL(read.code, 0);
    BOOST_CHECK_EQUAL(succeeded(*this), 16 + 2048 + 1);
    pass(6s);
    BOOST_CHECK_LE(fabric.pinned, 16 * test::idle_connection_size());
}

// Not under fmr, which registers each payload by itself, and so is charged a page for each.
BOOST_AUTO_TEST_CASE(all_128_small_calls_are_in_flight_within_2_mib_on_any_size_of_page) {
    using enum mr::StrategyWanted;
    for (const auto strategy : {frwr, bounce, prereg}) {
        Rig rig;
        rig.settings.memory.strategy = strategy;
        rig.fabric.pin_limit = 8 * mib;
        rig.server.grant = 128;
        rig.open();
        submit_many(rig, 128, {{.result = 4 * kib}});
        BOOST_CHECK_EQUAL(rig.server.calls.size(), 128);
        BOOST_CHECK_EQUAL(rig.counters().write_chunks, 128);
        BOOST_CHECK_LE(rig.fabric.pinned, 2 * mib);
        rig.serve();
        BOOST_CHECK_EQUAL(succeeded(rig), 1 + 128);
    }
}

// The rig checks that no reply lies within the server's reach as its call completes.
BOOST_AUTO_TEST_CASE(a_reply_is_copied_out_only_if_another_calls_window_can_reach_it) {
    for (const bool checks_bounds : {true, false}) {
        Rig rig;
        rig.fabric.checks_window_bounds = checks_bounds;
        rig.open();
        submit_many(rig, 2, {{.reply = 6000}});
        const xprt::Call& first = *rig.jobs[1].call;
        bool copied = false;
        rig.inside = [&](Job* job) { copied = copied || (job == &rig.jobs[1] && first.exposed); };
        rig.server.answer(rig.server.take());
        rig.settle();
        rig.serve();
        BOOST_CHECK_EQUAL(succeeded(rig), 3);
        BOOST_CHECK_EQUAL(rig.counters().long_replies, 2);
        BOOST_CHECK_EQUAL(copied, !checks_bounds && page_size() >= 16 * kib);
    }
}

BOOST_AUTO_TEST_CASE(privileged_process_is_not_held_to_a_limit_that_the_kernel_waives) {
    process.has_capability = true;
    process.stated_limit = 64 * kib;
    server.grant = 128;
    open();
    submit_many(*this, 128);
    BOOST_CHECK_EQUAL(server.calls.size(), 128);
    serve();
}

BOOST_AUTO_TEST_CASE(idle_buffers_give_way_to_memory_that_the_application_registers) {
    fabric.pin_limit = 8 * mib;
    open();
    submit({.max_reply = mib});
    serve();
    BOOST_REQUIRE_GT(fabric.pinned, mib);
    const Pages memory(7 * mib + 512 * kib);
    BOOST_CHECK_NO_THROW(transport->register_memory({memory.memory()}));
    close();
}

BOOST_AUTO_TEST_CASE(another_transports_memory_is_waited_for_only_while_it_can_help) {
    fabric.pin_limit = 2 * mib;
    settings.timeo = 20s;
    open();
    mr::Quota others(256 * mib, process);
    mr::LockedMemory::User other(process, others);
    other.set_busy(true);
    const Pages memory(mib);
    std::optional<mr::Registration> held(std::in_place);
    BOOST_REQUIRE(!others.pin(*link().nic, memory.memory(), mr::Access::local_write,
                              mr::Charge::call, *held));

    const Job& too_large = submit({.shape = {.head = mib}, .max_reply = mib});
    const Job& hopeless = submit({.max_reply = mib});
    pass(19s);
    BOOST_CHECK_EQUAL(too_large.code, Job::unfinished);
    pass(22s);
    BOOST_CHECK(too_large.code == ENOMEM && hopeless.code == ENOMEM && hopeless.says("ulimit -l"));

    fabric.pin_limit = mib + 64 * kib;
    const Job& never_fits = submit({.max_reply = mib + 64 * kib});
    pass(1100ms);
    BOOST_CHECK_EQUAL(never_fits.code, ENOMEM);

    fabric.pin_limit = 2 * mib;
    const Job& patient = submit({.max_reply = mib});
    pass(10s);
    held.reset();
    pass(20ms);
    serve();
    BOOST_CHECK_EQUAL(patient.code, 0);
}

BOOST_AUTO_TEST_CASE(reconnect_pins_nothing) {
    for (const auto strategy : strategies) {
        Rig rig;
        rig.settings.memory.strategy = strategy;
        rig.open();
        const Pages memory(5000 * page_size());
        for (std::size_t i = 0; i < 5000; ++i) {
            rig.transport->register_memory({memory.memory().subspan(i * page_size(), page_size())});
        }
        const unsigned registrations = rig.fabric.registrations;
        const std::size_t pinned = rig.fabric.pinned;
        for (int cut = 0; cut < 3; ++cut) {
            rig.link().cut();
            rig.submit();
            rig.pass(1s, [&] { rig.serve(); });
        }
        BOOST_CHECK_EQUAL(succeeded(rig), 4);
        BOOST_CHECK_EQUAL(rig.counters().reconnects, 3);
        BOOST_CHECK_EQUAL(rig.fabric.registrations, registrations);
        BOOST_CHECK_EQUAL(rig.fabric.pinned, pinned);
        rig.close();
    }
}

BOOST_AUTO_TEST_CASE(device_that_cannot_lend_holds_up_no_other_path) {
    for (const auto strategy : strategies) {
        for (const std::size_t broken : {0, 1}) {
            Rig rig;
            rig.settings.memory.strategy = strategy;
            rig.fabric.devices.resize(2);
            rig.open(2);
            rig.link(broken).nic->cannot_lend = true;
            submit_many(rig, 8, large_reply);
            BOOST_CHECK_EQUAL(calls_on(rig, rig.link(1 - broken).port), 8);
            rig.serve();
            BOOST_CHECK_EQUAL(succeeded(rig), 10);
            BOOST_CHECK_EQUAL(rig.counters().memory_waits, 0);
        }
    }
}

BOOST_AUTO_TEST_SUITE_END()
