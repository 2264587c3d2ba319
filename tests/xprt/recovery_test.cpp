// Cancels, lost connections, time, several paths and scarce memory, on the test's clock.

#include <algorithm>
#include <boost/test/unit_test.hpp>

#include "tests/xprt/rig.hpp"

using namespace model;
using mr::StrategyWanted;
using State = xprt::Transport::State;

namespace {

constexpr Order large_reply{.max_reply = 512 * kib};

void fail_at(Rig& rig, Step step, int code, unsigned only_port = 0) {
    rig.fabric.fail = [=](Step now, unsigned port) {
        return now == step && (only_port == 0 || port == only_port) ? code : 0;
    };
}

void heal(Rig& rig) {
    fail_at(rig, Step::dial, 0);
}

void submit_many(Rig& rig, int count, const Order& order = {}) {
    while (count-- > 0) {
        rig.submit(order);
    }
    rig.settle();
}

long succeeded(const Rig& rig) {
    return std::ranges::count(rig.jobs, 0, &Job::code);
}

long calls_on(const Rig& rig, unsigned port) {
    return std::ranges::count(rig.server.calls, port, [](const auto& c) { return c.link->port; });
}

/// The times, in milliseconds from now, at which `count` goes up.
std::string history(Rig& rig, Duration time, const unsigned& count) {
    std::string times;
    const Time start = rig.clock.time;
    unsigned last = count;
    rig.pass(time, [&] {
        for (; last < count; ++last) {
            times += std::to_string((rig.clock.time - start) / 1ms) + " ";
        }
    });
    return times;
}

}  // namespace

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

BOOST_AUTO_TEST_SUITE_END()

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

namespace {

/// Submits a call again each time that it is handed back, and says how long each try took.
const Job& resend_from_above(Rig& rig, int most_tries, std::string& waits,
                             const std::function<void()>& meanwhile) {
    const Job* job = &rig.submit({.resend = Resend::upper});
    for (int tries = 1;; ++tries) {
        rig.pass(4s, [&] {
            if (job->code == Job::unfinished) {
                meanwhile();
            }
        });
        waits += std::to_string((job->ended - job->submitted) / 1ms) + ' ';
        if (!job->handed_back || tries == most_tries) {
            return *job;
        }
        job = &rig.submit({.resend = Resend::upper, .history = job->history});
    }
}

}  // namespace

BOOST_AUTO_TEST_CASE(call_that_the_upper_layer_resends_waits_longer_each_time) {
    settings.timeo = 1s;
    open();
    std::string waits;
    BOOST_CHECK(resend_from_above(*this, 3, waits, [] {}).handed_back);
    BOOST_CHECK_EQUAL(waits, "1000 2000 3000 ");
}

BOOST_AUTO_TEST_CASE(call_that_the_upper_layer_resends_keeps_its_soft_deadline) {
    settings.hard = false;
    settings.timeo = 3s;
    settings.retrans = 2;
    open();
    std::string waits;
    BOOST_CHECK_EQUAL(resend_from_above(*this, 9, waits, [] {}).code, ETIMEDOUT);
    // The tries begin at 0, 4 and 8 s, and the deadline is at 9.
    BOOST_CHECK_EQUAL(waits, "3000 3000 1000 ");
}

BOOST_AUTO_TEST_CASE(overdue_call_is_neither_handed_back_nor_sent_again) {
    open(2);
    std::array<const Job*, 6> together{};
    for (const Job*& job : together) {
        job = &submit({.timeout = 1s, .resend = Resend::upper});
    }
    pass(2s);
    for (const Job* job : together) {
        BOOST_CHECK(job->code == ETIMEDOUT && job->sends == 1);
    }
    const Job& late = submit({.resend = Resend::upper, .history = together[0]->history});
    settle();
    BOOST_CHECK(late.code == ETIMEDOUT && late.sends == 0 && late.says("may have run"));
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

BOOST_AUTO_TEST_CASE(call_that_the_upper_layer_resends_is_struck_out_like_any_other) {
    open();
    std::string waits;
    const Job& last = resend_from_above(*this, 20, waits, [&] {
        for (; !server.calls.empty(); settle()) {
            server.take().link->cut();
        }
    });
    BOOST_CHECK_EQUAL(last.code, ECONNABORTED);
    BOOST_CHECK_EQUAL(counters().connections_lost, 8);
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

BOOST_AUTO_TEST_CASE(provider_that_says_eagain_is_backed_off_like_any_other) {
    open();
    fail_at(*this, Step::connect, EAGAIN);
    link().cut();
    BOOST_CHECK_EQUAL(history(*this, 100ms, fabric.attempts), "0 10 30 70 ");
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

BOOST_AUTO_TEST_CASE(call_that_keeps_breaking_its_connection_fails_alone) {
    open();
    const Job& before = submit();
    const Job& fatal = submit();
    const Job& after = submit();
    pass(10s, [&] {
        for (; !server.calls.empty(); settle()) {
            const Server::Call call = server.take();
            call.xid == fatal.xid ? call.link->cut() : server.answer(call);
        }
    });
    BOOST_CHECK_EQUAL(fatal.code, ECONNABORTED);
    BOOST_CHECK(before.code == 0 && after.code == 0);
}

// Here each path is back, and has been answered, before the call has broken the other.
BOOST_AUTO_TEST_CASE(call_that_breaks_busy_paths_in_turn_fails_alone) {
    open(2);
    const Job& fatal = submit();
    for (int round = 0; round < 100 && fatal.code == Job::unfinished; ++round) {
        submit_many(*this, 4);
        pass(1s);
        Link* carrier = nullptr;
        for (; !server.calls.empty(); settle()) {
            const Server::Call call = server.take();
            call.xid == fatal.xid ? void(carrier = call.link) : server.answer(call);
        }
        BOOST_REQUIRE(carrier != nullptr);
        carrier->cut();
        settle();
    }
    pass(1s);
    serve();
    BOOST_CHECK_EQUAL(fatal.code, ECONNABORTED);
    BOOST_CHECK_EQUAL(succeeded(*this), jobs.size() - 1);
}

BOOST_AUTO_TEST_CASE(slow_call_is_not_failed_for_one_that_follows_it_from_path_to_path) {
    open(2);
    const Job& slow = submit();
    const Job& fatal = submit();
    const auto answer_the_rest = [&] {
        for (std::size_t i = server.calls.size(); i-- > 0;) {
            if (server.calls[i].xid != slow.xid && server.calls[i].xid != fatal.xid) {
                server.answer(server.take(i));
            }
        }
    };
    for (int round = 0; round < 100 && fatal.code == Job::unfinished; ++round) {
        submit_many(*this, 4);
        pass(1s, answer_the_rest);
        const auto found = std::ranges::find(server.calls, fatal.xid, &Message::xid);
        BOOST_REQUIRE(found != server.calls.end());
        found->link->cut();
        settle();
    }
    serve();
    BOOST_CHECK(fatal.code == ECONNABORTED && slow.code == 0);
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

BOOST_AUTO_TEST_CASE(timeout_tells_never_sent_from_may_have_run) {
    server.grant = 1;
    open();
    const Job& sent = submit({.timeout = 2s});
    const Job& queued = submit({.timeout = 1s});
    pass(2s);
    BOOST_CHECK(sent.code == ETIMEDOUT && sent.says("may have run"));
    BOOST_CHECK(queued.code == ETIMEDOUT && queued.says("never sent"));
}

BOOST_AUTO_TEST_CASE(auto_retreats_when_the_trial_bind_fails_and_stays_there) {
    fail_at(*this, Step::bind, EOPNOTSUPP);
    open();
    heal(*this);
    link().cut();
    settle();
    BOOST_CHECK_EQUAL(transport->strategy(), "fmr");
    BOOST_CHECK(link().our_data == Server::private_data(4, 4, false));
}

BOOST_AUTO_TEST_CASE(auto_keeps_frwr_once_it_has_worked) {
    open();
    BOOST_CHECK(link().our_data == Server::private_data(4, 4, true));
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
