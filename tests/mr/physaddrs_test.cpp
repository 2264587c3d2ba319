// How memory becomes MWs and their page lists.

#include "tests/mr/rig.hpp"

using namespace mr_test;

namespace {

/// Runs `build` with each of its allocations failing in turn, until it has enough.
int fail_each_step(const std::function<Failure(Domain&, Counters&)>& build) {
    for (int step = 0;; ++step) {
        Device device;
        Counters counters;
        Unlimited process;
        Quota quota(256 * mib, process);
        const auto blocks = heap_blocks;
        const auto mapped = mappings;
        bool built = false;
        {
            Domain domain(device, frwr().pool_rights(), quota);
            allocations_left = step;
            const Failure failure = build(domain, counters);
            allocations_left = -1;
            Fault fault;
            domain.explain(failure, fault);
            built = !failure;
            if (fault.code() != (built ? 0 : ENOMEM)) {
                BOOST_ERROR("step " << step << ": the fault does not match the result");
            }
        }
        quota.write_to(counters);
        const auto leaked = heap_blocks - blocks;
        BOOST_REQUIRE_EQUAL(leaked, 0);
        BOOST_REQUIRE_EQUAL(mappings, mapped);
        BOOST_REQUIRE_EQUAL(device.live_regions() + device.live_windows(), 0U);
        BOOST_REQUIRE_EQUAL(quota.used() + counters.pinned_bytes, 0U);
        if (built) {
            return step;
        }
    }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(physaddrs)

BOOST_AUTO_TEST_CASE(has_one_entry_more_than_the_largest_payload_has_pages) {
    BOOST_CHECK_EQUAL(Mw::capacity_for(64 * page), 65U);
    BOOST_CHECK_EQUAL(Mw::capacity_for(64 * page + 1), 66U);
    BOOST_CHECK_EQUAL(Mw::capacity_for(4 * mib), 4 * mib / page + 1);
}

BOOST_AUTO_TEST_CASE(records_each_page_that_an_unaligned_run_touches) {
    const Pages pages(4 * page);
    const std::uint64_t base = address_of(pages.memory().data());
    Mw mw(mib);
    BOOST_CHECK_EQUAL(mw.append(pages.memory().subspan(page - 1, 2)), 2U);
    BOOST_CHECK_EQUAL(mw.append(pages.memory().subspan(page + 1, page)), page);
    const std::vector<std::uint64_t> expected{base, base + page, base + 2 * page};
    BOOST_TEST(mw.pages().physaddrs == expected, boost::test_tools::per_element());
    BOOST_CHECK_EQUAL(address_of(mw.memory().data()), base + page - 1);
    BOOST_CHECK_EQUAL(mw.memory().size(), page + 2);
    BOOST_CHECK_EQUAL(mw.append(pages.memory().subspan(2 * page + 2, 1)), 0U);
}

BOOST_AUTO_TEST_CASE(adjacent_segments_merge_and_a_hole_starts_the_next_mw) {
    for (const Strategy* strategy : every_strategy) {
        Rig rig(*strategy, {.bounce_copy = 0});
        rig.add({rig.memory.memory()});
        BOOST_REQUIRE(rig.lend({rig.piece(5, 100), rig.piece(105, 9000), rig.piece(0, 0),
                                rig.piece(9105, 1), rig.piece(9107, 50), rig.piece(0, 5)}));
        BOOST_TEST(rig.segments() == (Sizes{5, 9101, 9107, 50, 0, 5}));
        BOOST_CHECK_EQUAL(rig.counters.copied_bytes, 0U);
    }
}

BOOST_AUTO_TEST_CASE(the_largest_payload_is_one_key_at_any_alignment) {
    for (const Strategy* strategy : every_strategy) {
        Rig rig(*strategy, {.max_payload = 4 * mib});
        for (const std::size_t offset : {0UL, 1UL, page - 1}) {
            BOOST_REQUIRE(rig.lend({rig.piece(offset, 4 * mib)}));
            BOOST_TEST(rig.segments() == (Sizes{offset, 4 * mib}));
            BOOST_CHECK_EQUAL(rig.loan.mws().front().pages().physaddrs.size(),
                              4 * mib / page + (offset > 0));
            rig.give_back();
        }
        BOOST_REQUIRE(rig.lend({rig.piece(1, 4 * mib + page)}));
        BOOST_TEST(rig.segments() == (Sizes{1, 4 * mib + page - 1, 4 * mib + page, 1}));
    }
}

BOOST_AUTO_TEST_CASE(more_than_16_segments_are_copied) {
    for (const std::size_t count : {16, 17}) {
        Rig rig(fmr());
        std::vector<iovec> parts;
        std::vector<std::byte> expected;
        for (std::size_t i = 0; i < count; ++i) {
            parts.push_back(rig.piece(2 * i, 1));
            expected.push_back(rig.memory.memory()[2 * i] = static_cast<std::byte>(i + 1));
        }
        BOOST_REQUIRE(rig.lend(parts));
        BOOST_CHECK_EQUAL(rig.loan.segments(), count == 16 ? 16U : 1U);
        BOOST_CHECK_EQUAL(rig.counters.copied_bytes, count == 16 ? 0U : 17U);
        BOOST_CHECK_EQUAL(rig.device.live_regions(), rig.loan.segments());
        BOOST_CHECK(count == 16 ||
                    std::equal(expected.begin(), expected.end(), rig.loan.buffer().data()));
    }
}

BOOST_AUTO_TEST_CASE(scattered_pages_are_one_segment_where_the_device_maps_page_lists) {
    for (const Strategy* strategy : every_strategy) {
        Rig rig(*strategy, {.bounce_copy = 0}, true);
        rig.add({rig.memory.memory()});
        std::vector<iovec> parts{rig.piece(100, page - 100)};
        std::vector<std::uint64_t> expected{address_of(rig.memory.memory().data())};
        for (std::size_t i = 1; i < 16; ++i) {
            parts.push_back(rig.piece(2 * i * page, page));
            expected.push_back(address_of(parts.back().iov_base));
        }
        BOOST_REQUIRE(rig.lend(parts));
        BOOST_REQUIRE_EQUAL(rig.loan.segments(), 1U);
        BOOST_TEST(rig.loan.mws().front().pages().physaddrs == expected,
                   boost::test_tools::per_element());
        rig.give_back();

        // A hole within a page cannot be put in a list.
        BOOST_REQUIRE(rig.lend({rig.piece(0, page - 1), rig.piece(2 * page, page)}));
        BOOST_CHECK_EQUAL(rig.loan.segments(), 2U);
        BOOST_CHECK_EQUAL(rig.counters.copied_bytes, 0U);
    }
}

BOOST_AUTO_TEST_CASE(a_failure_at_any_step_of_building_a_pool_leaks_nothing) {
    // Each MW is itself, its physaddrs and its window.
    BOOST_CHECK_GE(fail_each_step([](Domain& domain, Counters& counters) {
                       MwPool pool(domain, frwr(), mib, counters);
                       const Failure failure = pool.provide();
                       // Whole or not at all, even before the pool is destroyed.
                       const auto& nic = static_cast<Device&>(domain.protection_domain());
                       const std::size_t whole = failure ? 0 : MwPool::batch;
                       return nic.live_windows() == whole ? failure
                                                          : Failure{Failure::Cause::too_long};
                   }),
                   3 * static_cast<int>(MwPool::batch));
    BOOST_CHECK_GE(fail_each_step([](Domain& domain, Counters&) {
                       return HeaderPool(domain, 4 * kib).provide();
                   }),
                   4);
    BOOST_CHECK_GE(fail_each_step([](Domain& domain, Counters&) {
                       BufferPool::Lease buffer;
                       return domain.buffers().take(mib, buffer);
                   }),
                   3);
}

BOOST_AUTO_TEST_SUITE_END()
