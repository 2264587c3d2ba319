// Finding calls by XID and by memory, with no transport around them.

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

BOOST_AUTO_TEST_CASE(memory_is_in_use_exactly_where_a_call_names_it) {
    std::array<std::byte, 24> memory{};
    for (std::size_t length = 1; length <= 16; ++length) {
        const iovec buffer{&memory[4], length};
        xprt::Call call;
        (length % 2 == 0 ? call.request.message : call.request.destination) = Scatter({&buffer, 1});
        xprt::CallQueue queue;
        queue.add(call);
        for (std::size_t start = 0; start < memory.size(); ++start) {
            for (std::size_t end = start + 1; end <= memory.size(); ++end) {
                BOOST_REQUIRE_EQUAL(queue.user_of({&memory[start], end - start}).has_value(),
                                    start < 4 + length && end > 4);
            }
        }
        queue.finish_waiting(call);
        BOOST_CHECK(queue.user_of(memory));
        queue.remove_done(call);
        BOOST_CHECK(!queue.user_of(memory));
    }
}

BOOST_AUTO_TEST_SUITE_END()
