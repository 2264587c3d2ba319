// The pools of headers and of payload buffers.

#include <map>
#include <set>

#include "tests/mr/rig.hpp"

using namespace mr_test;

BOOST_FIXTURE_TEST_SUITE(pools, Rig)

BOOST_AUTO_TEST_CASE(headers_come_from_small_slabs_with_their_keys_read_once) {
    HeaderPool pool(domain, 4 * kib);
    std::map<std::uint32_t, std::set<const std::byte*>> by_key;
    for (int i = 0; i < 128; ++i) {
        BOOST_REQUIRE(!pool.provide());
        const Block* block = &pool.take();
        const Books::Pinned& slab = device.regions.at(block->lkey);
        BOOST_CHECK(overlap(slab.memory, block->memory) && slab.memory.size() == 128 * kib);
        BOOST_CHECK(slab.access == (Access::local_write | Access::ordered));
        by_key[block->lkey].insert(block->memory.data());
    }
    BOOST_CHECK_EQUAL(by_key.size(), 4U);
    BOOST_CHECK_EQUAL(by_key.begin()->second.size(), 32U);
    BOOST_CHECK_EQUAL(device.made, 4U);
}

BOOST_AUTO_TEST_CASE(buffers_start_zeroed_are_registered_once_and_have_no_remote_key) {
    for (int i = 0; i < 3; ++i) {
        const BufferPool::Lease buffer = take_buffer(mib + 4 * kib);
        const Bytes bytes = buffer->memory();
        BOOST_CHECK_EQUAL(std::count(bytes.begin(), bytes.end(), std::byte{0}), mib + 4 * kib);
    }
    BOOST_CHECK_EQUAL(device.made, 1U);
    BOOST_CHECK(!allows(device.regions[1].access, Access::remote_read | Access::remote_write));
}

BOOST_AUTO_TEST_CASE(idle_buffers_give_way_at_maxpinned_and_busy_ones_do_not) {
    Rig rig(frwr(), {.max_pinned = mib + 8 * kib});
    rig.take_buffer(512 * kib).reset();
    const BufferPool::Lease large = rig.take_buffer(mib);
    BOOST_REQUIRE(large);
    BOOST_CHECK_EQUAL(rig.device.live_regions, 1);
    BOOST_CHECK(!rig.take_buffer(512 * kib));
    Fault fault;
    rig.domain.explain(rig.failure, fault);
    BOOST_CHECK_EQUAL(fault.code(), ENOMEM);
    BOOST_CHECK_EQUAL(fault.text(),
                      "cannot pin 516 KiB on books0: maxpinned is 1.0 MiB; raise that option");
}

BOOST_AUTO_TEST_CASE(a_refused_deregistration_is_no_fence_and_costs_no_quota) {
    {
        Lender refusing(on_device, fmr(), {}, false, counters);
        const iovec part = piece(0, mib);
        BOOST_REQUIRE(!refusing.lend(loan, Scatter({&part, 1}), Access::remote_write));
        Lender::post(loan, queue);
        device.gone = true;
        BOOST_CHECK(Lender::unmap(loan, queue) == Unmapped::refused);
        refusing.take_back(loan);
        BOOST_CHECK_EQUAL(quota.used(), mib);
    }
    BOOST_CHECK_EQUAL(quota.used(), 0U);
}

BOOST_AUTO_TEST_CASE(only_the_first_slab_of_headers_outlasts_a_trim) {
    HeaderPool pool(domain, 4 * kib, 16 * kib);
    std::vector<Block*> blocks;
    for (int i = 0; i < 4 + 2 * 32; ++i) {
        BOOST_REQUIRE(!pool.provide());
        blocks.push_back(&pool.take());
    }
    Block& still_in_use = *blocks.back();
    blocks.pop_back();
    for (Block* block : blocks) {
        pool.give_back(*block);
    }
    BOOST_CHECK(pool.trim());
    BOOST_CHECK_EQUAL(quota.used(), (16 + 128) * kib);
    pool.give_back(still_in_use);
    BOOST_CHECK(pool.trim() && !pool.trim());
    BOOST_CHECK_EQUAL(quota.used(), 16 * kib);
}

BOOST_AUTO_TEST_SUITE_END()
