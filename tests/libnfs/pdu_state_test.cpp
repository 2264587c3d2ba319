// Rules that the table of a call's states must keep, whatever rows it gains.

#include <boost/test/unit_test.hpp>
#include <set>

#include "rpc/libnfs/pdu_state.hpp"

using namespace xprtrdma::libnfs;

namespace {

PduState after(PduState state, std::initializer_list<PduEvent> events) {
    for (const PduEvent event : events) {
        state = next_state(state, event);
    }
    return state;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(pdu_states)

BOOST_AUTO_TEST_CASE(no_two_rows_have_the_same_state_and_event) {
    std::set<std::pair<PduState, PduEvent>> seen;
    for (const PduTransition& row : pdu_transitions) {
        BOOST_CHECK(seen.emplace(row.from, row.event).second);
    }
}

BOOST_AUTO_TEST_CASE(a_call_can_be_withdrawn_and_freed_from_every_state) {
    using enum PduEvent;
    for (const PduTransition& row : pdu_transitions) {
        BOOST_CHECK(!in_transport(after(row.to, {withdraw})));
        BOOST_CHECK(after(row.to, {withdraw, end_read, release}) == PduState::free);
    }
}

BOOST_AUTO_TEST_CASE(a_call_that_the_transport_has_is_never_queued_again_or_freed) {
    for (const PduTransition& row : pdu_transitions) {
        // By the time of an advance, the transport has finished with that piece.
        if (in_transport(row.from) && row.event != PduEvent::advance) {
            BOOST_CHECK(row.to != PduState::queued && row.to != PduState::free);
        }
    }
}

BOOST_AUTO_TEST_CASE(after_an_end_of_file_nothing_is_sent_or_read_until_libnfs_resends) {
    using enum PduEvent;
    BOOST_CHECK(after(PduState::queued, {end_of_file, submit}) == PduState::lost);
    BOOST_CHECK(after(PduState::queued, {end_of_file, write, submit}) == PduState::submitted);
    BOOST_CHECK(after(PduState::submitted, {end_of_file, reply, begin_read}) == PduState::held);
    BOOST_CHECK(after(PduState::submitted, {end_of_file, reply, write}) == PduState::ready);
    BOOST_CHECK(after(PduState::submitted, {end_of_file, write, reply}) == PduState::ready);
}

BOOST_AUTO_TEST_SUITE_END()
