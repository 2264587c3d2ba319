// Finding calls by XID, with no transport around them.

#include "xprt/requester/call_queue.hpp"

#include <boost/test/unit_test.hpp>
#include <deque>

using namespace xprtrdma;

BOOST_AUTO_TEST_SUITE(call_queue)

BOOST_AUTO_TEST_CASE(every_call_is_found_after_the_table_has_grown) {
    std::deque<xprt::Call> calls(3000);
    xprt::CallQueue queue;
    // A cancelled call that is done shares its XID with the next.
    xprt::Call& cancelled = calls.emplace_front();
    queue.add(cancelled);
    queue.abandon(queue.take_waiting());
    queue.finish(cancelled);
    for (std::uint32_t xid = 0; xid < 3000; ++xid) {
        calls[xid + 1].request.xid = xid;
        queue.add(calls[xid + 1]);
        BOOST_REQUIRE(queue.find(0) == &calls[1]);
    }
    for (std::uint32_t xid = 0; xid < 3000; ++xid) {
        BOOST_REQUIRE(queue.find(xid) == &calls[xid + 1]);
    }
    BOOST_CHECK(queue.find(3000) == nullptr);
    BOOST_CHECK_EQUAL(queue.unfinished(), 3000);
}

BOOST_AUTO_TEST_SUITE_END()
