// Calls that keep losing their connections.

#include <boost/test/unit_test.hpp>

#include "tests/support/log.hpp"
#include "tests/xprt/steps.hpp"

using namespace model;

namespace {

constexpr Shape large{.result = 8192};

/// A network on which a connection stalls at a large call, and breaks four seconds later.
struct SmallMtu : Rig {
    /// Meanwhile the upper layer submits again what is handed back. With `busy`, it also makes one
    /// small call after another, at most ten a second.
    void run(Duration time, bool busy = false) {
        for (const Time end = clock.time + time; clock.time < end;) {
            if (busy && (small_ == nullptr || small_->code != Job::unfinished)) {
                small_ = &submit();
            }
            pass(100ms, [&] {
                resubmit();
                carry();
            });
        }
    }

    [[nodiscard]] long failed() const {
        return std::ranges::count_if(
            jobs, [](const Job& job) { return job.code > 0 && !job.handed_back; });
    }

    bool mended = false;
    std::vector<const Job*> large_calls;

private:
    void resubmit() {
        for (const Job*& job : large_calls) {
            if (job->handed_back) {
                job = &submit({.shape = large, .resend = Resend::upper, .history = job->history});
            }
        }
    }

    void carry() {
        for (settle(); !server.calls.empty(); settle()) {
            if (mended || server.calls.front().writes.empty()) {
                server.answer(server.take());
            } else if (breaks_at_ = std::min(breaks_at_, clock.time + 4s);
                       clock.time < breaks_at_) {
                return;
            } else {
                server.take().link->cut();
            }
            breaks_at_ = never;
        }
    }

    const Job* small_ = nullptr;
    Time breaks_at_ = never;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(suspects, SmallMtu)

BOOST_AUTO_TEST_CASE(hard_calls_outlast_a_small_mtu_and_let_other_calls_pass) {
    for (const Resend resend : {Resend::transport, Resend::upper}) {
        for (const int count : {1, 8}) {
            BOOST_TEST_INFO_SCOPE(count << (resend == Resend::upper ? " handed back" : " resent"));
            SmallMtu rig;
            rig.open();
            for (int i = 0; i < count; ++i) {
                rig.large_calls.push_back(&rig.submit({.shape = large, .resend = resend}));
            }
            rig.run(90s, true);
            const long before = succeeded(rig);
            const std::uint64_t lost = rig.counters().connections_lost;
            // Ten rounds, each of a try that takes 4 s and a rest of 10 s.
            rig.run(140s, true);
            BOOST_CHECK_EQUAL(rig.counters().connections_lost - lost, 10U);
            BOOST_CHECK_GE(succeeded(rig) - before, 950);

            rig.mended = true;
            rig.run(11s);
            BOOST_CHECK(rig.unfinished.empty() && rig.failed() == 0);
            BOOST_CHECK(std::ranges::none_of(rig.large_calls, &Job::code));
        }
    }
}

BOOST_AUTO_TEST_CASE(suspect_that_holds_up_no_other_call_does_not_rest_and_the_log_names_the_mtu) {
    const test::Warnings warnings;
    open();
    const Job& job = submit({large});
    run(9s);
    BOOST_CHECK_EQUAL(warnings.count("MTU"), 0);
    run(141s);
    BOOST_CHECK_EQUAL(warnings.count("MTU"), 3);
    BOOST_CHECK_GE(job.sends, 150U / 5);
    mended = true;
    run(1s);
    BOOST_CHECK_EQUAL(job.code, 0);
}

BOOST_AUTO_TEST_CASE(resting_call_ends_at_its_deadline_or_when_it_is_told_to) {
    open();
    Job& cancelled = submit({large});
    const Job& closed = submit({large});
    const Job& timed = submit({.shape = large, .timeout = 100s});
    const auto rests = [](const Job& job) { return job.call->state == xprt::Call::State::resting; };
    run(99'900ms, true);
    BOOST_REQUIRE(rests(timed) && rests(cancelled) && rests(closed));
    run(100ms);
    BOOST_CHECK_EQUAL(timed.code, ETIMEDOUT);
    BOOST_CHECK_MESSAGE(timed.says("may have run") && timed.says("MTU"), timed.text);
    BOOST_CHECK_EQUAL(transport->queued(), 2U);
    cancel(cancelled);
    close();
    BOOST_CHECK_EQUAL(closed.code, ECANCELED);
}

BOOST_AUTO_TEST_CASE(call_that_is_slower_than_the_longest_rest_gets_through_beside_a_suspect) {
    open();
    const Job& slow = submit();
    const Job& fatal = submit();
    Time sent;
    unsigned sends = 0;
    for (int second = 0; second < 100 && slow.code == Job::unfinished; ++second) {
        submit();
        pass(1s, [&] {
            sent = std::exchange(sends, slow.sends) != slow.sends ? clock.time : sent;
            for (std::size_t i = server.calls.size(); i-- > 0;) {
                if (server.calls[i].xid == fatal.xid) {
                    return server.take(i).link->cut();
                }
                if (server.calls[i].xid != slow.xid || clock.time >= sent + 15s) {
                    server.answer(server.take(i));
                }
            }
        });
    }
    BOOST_CHECK(slow.code == 0 && fatal.code == Job::unfinished);
}

BOOST_AUTO_TEST_SUITE_END()
