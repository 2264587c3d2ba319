// Calls whose next try the upper layer makes.

#include <boost/test/unit_test.hpp>

#include "tests/xprt/steps.hpp"

using namespace model;

BOOST_FIXTURE_TEST_SUITE(handed_back, Rig)

namespace {

/// Submits a call again each time that it is handed back, and says how long each try took.
const Job& resend_from_above(Rig& rig, int most_tries, std::string& waits) {
    const Job* job = &rig.submit({.resend = Resend::upper});
    for (int tries = 1;; ++tries) {
        rig.pass(4s);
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
    BOOST_CHECK(resend_from_above(*this, 3, waits).handed_back);
    BOOST_CHECK_EQUAL(waits, "1000 2000 3000 ");
}

BOOST_AUTO_TEST_CASE(call_that_the_upper_layer_resends_keeps_its_soft_deadline) {
    settings.hard = false;
    settings.timeo = 3s;
    settings.retrans = 2;
    open();
    std::string waits;
    BOOST_CHECK_EQUAL(resend_from_above(*this, 9, waits).code, ETIMEDOUT);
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

// Under Kerberos, the upper layer gives each try a sequence number of its own.
BOOST_AUTO_TEST_CASE(the_transport_never_repeats_a_call_that_is_not_its_to_resend) {
    for (const bool by_err_chunk : {true, false}) {
        for (const Resend resend : {Resend::transport, Resend::upper, Resend::nobody}) {
            Rig rig;
            rig.server.habits.most_write_segments = by_err_chunk ? 1 : 16;
            rig.open();
            const Job& job = rig.submit(
                {.shape = {.result = 9000}, .pieces = 3, .registered = true, .resend = resend});
            rig.settle();
            if (!by_err_chunk) {
                rig.link().cut();
            }
            rig.pass(1s, [&] { rig.serve(); });
            BOOST_CHECK_EQUAL(job.sends, resend == Resend::transport ? 2U : 1U);
            BOOST_CHECK_EQUAL(job.code == 0, resend == Resend::transport);
            BOOST_CHECK_EQUAL(job.handed_back, resend == Resend::upper);
        }
    }
}

BOOST_AUTO_TEST_SUITE_END()
