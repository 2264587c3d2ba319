// Calls' holds on registered memory.

#include "tests/mr/rig.hpp"

using namespace mr_test;

namespace {

int removal(ServerMemory& server, const std::byte* start) {
    try {
        server.remove(start);
        return 0;
    } catch (const Error& error) {
        return error.fault().code();
    }
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(holds, Rig)

BOOST_AUTO_TEST_CASE(cover_exactly_the_ranges_that_a_call_overlaps) {
    RegistryView clone(server, log);
    Holds holds;
    for (std::size_t start = 0; start < 12; ++start) {
        for (std::size_t length = 1; start + length <= 12; ++length) {
            const std::array<std::size_t, 3> ranges{2, 4, 8};
            for (const std::size_t range : ranges) {
                add({memory.memory().subspan(range, 2)});
            }
            const iovec part = piece(start, length);
            const Scatter named({&part, 1});
            // The first time asks under the lock, and the second finds it all known.
            BOOST_REQUIRE(!clone.hold(named, {}, holds));
            holds.release();
            BOOST_REQUIRE(!clone.hold({}, named, holds));
            for (const std::size_t range : ranges) {
                const bool overlaps = start < range + 2 && start + length > range;
                BOOST_REQUIRE_EQUAL(removal(server, &memory.memory()[range]), overlaps ? EBUSY : 0);
            }
            holds.release();
            for (const std::size_t range : ranges) {
                BOOST_REQUIRE_NE(removal(server, &memory.memory()[range]), EBUSY);
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(a_range_is_not_lent_by_a_call_that_does_not_hold_it) {
    add({memory.memory().first(page)});
    const iovec part = piece(page, page);
    const Scatter named({&part, 1});
    const Bytes bytes = memory.memory().subspan(page, page);
    Holds holds;
    BOOST_REQUIRE(!view.hold(named, {}, holds));
    // A clone registers it while the call is waiting.
    server.add({memory.memory().subspan(page, page)});
    BOOST_REQUIRE(!view.renew(named, {}, holds));
    BOOST_CHECK(on_device.find(bytes).region == nullptr);

    view.catch_up();
    BOOST_REQUIRE(!view.renew(named, {}, holds));
    BOOST_CHECK(on_device.find(bytes).region != nullptr);
    BOOST_CHECK_EQUAL(removal(server, bytes.data()), EBUSY);
    holds.release();
}

BOOST_AUTO_TEST_CASE(a_dmabuf_that_was_deregistered_is_not_taken_for_the_hosts_memory) {
    const iovec part = piece(0, page);
    const Failure refusal = lender.lend_dmabuf(loan, Scatter({&part, 1}), Access::remote_write);
    BOOST_CHECK(refusal.cause == Failure::Cause::not_copyable);
    BOOST_CHECK_EQUAL(device.registrations, 0U);
}

BOOST_AUTO_TEST_CASE(a_clone_that_proves_frwr_too_late_follows_the_one_that_fell_back) {
    StrategyChoice choice(StrategyWanted::automatic);
    BOOST_CHECK(choice.fall_back() && choice.fall_back());
    BOOST_CHECK(!choice.settle(frwr()));
    BOOST_CHECK(choice.settle(bounce()));
}

BOOST_AUTO_TEST_SUITE_END()
