// The pools of headers and of payload buffers.

#include <map>
#include <set>

#include "tests/mr/rig.hpp"
#include "tests/support/pages.hpp"

using namespace mr_test;
using test::in_whole_pages;

BOOST_FIXTURE_TEST_SUITE(pools, Rig)

BOOST_AUTO_TEST_CASE(headers_come_from_small_slabs_with_their_keys_read_once) {
    HeaderPool pool(domain, 4 * kib);
    std::map<std::uint32_t, std::set<const std::byte*>> by_key;
    for (int i = 0; i < 128; ++i) {
        BOOST_REQUIRE(!pool.provide());
        const Block* block = &pool.take();
        const Device::Entry& slab = device.region(block->lkey);
        BOOST_CHECK(overlap(slab.memory, block->memory) && slab.memory.size() == 128 * kib);
        BOOST_CHECK(slab.access == (Access::local_write | Access::ordered));
        by_key[block->lkey].insert(block->memory.data());
    }
    BOOST_CHECK_EQUAL(by_key.size(), 4U);
    BOOST_CHECK_EQUAL(by_key.begin()->second.size(), 32U);
    BOOST_CHECK_EQUAL(device.registrations, 4U);
}

BOOST_AUTO_TEST_CASE(buffers_start_zeroed_are_registered_once_and_have_no_remote_key) {
    for (int i = 0; i < 3; ++i) {
        const BufferPool::Lease buffer = take_buffer(mib + 4 * kib);
        const Bytes bytes = buffer->memory();
        BOOST_CHECK_EQUAL(std::count(bytes.begin(), bytes.end(), std::byte{0}), mib + page);
    }
    BOOST_CHECK_EQUAL(device.registrations, 1U);
    BOOST_CHECK(device.exposed.empty() && device.standing.empty());
}

BOOST_AUTO_TEST_CASE(idle_buffers_give_way_at_maxpinned_and_busy_ones_do_not) {
    Rig rig(frwr(), {.max_pinned = mib + 2 * page});
    rig.take_buffer(512 * kib).reset();
    const BufferPool::Lease large = rig.take_buffer(mib);
    BOOST_REQUIRE(large);
    BOOST_CHECK_EQUAL(rig.device.live_regions(), 1U);
    BOOST_CHECK(!rig.take_buffer(512 * kib));
    Fault fault;
    rig.domain.explain(rig.failure, fault);
    BOOST_CHECK_EQUAL(fault.code(), ENOMEM);
    BOOST_CHECK_EQUAL(fault.text(), "cannot pin " + std::to_string(512 + page / kib) +
                                        " KiB on model0: maxpinned is " +
                                        (page < 32 * kib ? "1.0" : "1.1") +
                                        " MiB; raise that option");
}

BOOST_AUTO_TEST_CASE(buffers_that_fit_in_one_page_share_it_and_its_region) {
    for (const std::size_t size : {8 * kib, 12 * kib, 20 * kib, 36 * kib}) {
        Rig rig;
        const std::size_t per_region = std::max<std::size_t>(page / size, 1);
        std::vector<BufferPool::Lease> taken;
        for (std::size_t i = 0; i < 3 * per_region; ++i) {
            const Buffer& buffer = *taken.emplace_back(rig.take_buffer(size));
            BOOST_CHECK_GE(buffer.memory().size(), size);
            const Bytes region = rig.device.region(buffer.region().lkey).memory;
            BOOST_CHECK(buffer.memory().data() >= region.data() &&
                        &buffer.memory().back() <= &region.back());
            for (std::size_t j = 0; j < i; ++j) {
                BOOST_CHECK(!overlap(taken[j]->memory(), buffer.memory()));
            }
        }
        BOOST_CHECK_EQUAL(rig.device.registrations, 3U);
        BOOST_CHECK_EQUAL(rig.quota.used(), 3 * in_whole_pages(size));
    }
}

BOOST_AUTO_TEST_CASE(a_trim_frees_no_page_that_has_a_buffer_in_use) {
    const std::size_t slab = in_whole_pages(8 * kib);
    const std::size_t per_slab = slab / (8 * kib);
    std::vector<BufferPool::Lease> taken;
    const auto hold = [&](std::size_t count) {
        while (taken.size() < count) {
            taken.push_back(take_buffer(1));
        }
        taken.resize(count);
    };
    hold(3 * per_slab);
    hold(1);
    BOOST_CHECK(domain.buffers().trim() && !domain.buffers().trim());
    BOOST_CHECK_EQUAL(quota.used(), slab);
    // The other buffers of that page are still there to be taken.
    hold(per_slab);
    BOOST_CHECK_EQUAL(device.registrations, 3U);

    hold(2 * per_slab);
    hold(0);
    BOOST_CHECK(domain.buffers().trim(true) && !domain.buffers().trim(true));
    BOOST_CHECK_EQUAL(quota.used(), slab);
    BOOST_CHECK(domain.buffers().trim());
    BOOST_CHECK_EQUAL(device.live_regions(), 0U);
}

BOOST_AUTO_TEST_CASE(a_refused_deregistration_is_no_fence_and_costs_no_quota) {
    {
        Lender refusing(on_device, fmr(), {}, false, counters);
        const iovec part = piece(0, mib);
        BOOST_REQUIRE(!refusing.lend(loan, Scatter({&part, 1}), Access::remote_write));
        Lender::post(loan, queue);
        device.keeps_regions = true;
        BOOST_CHECK(Lender::unmap(loan, queue) == Unmapped::refused);
        refusing.take_back(loan);
        BOOST_CHECK_EQUAL(quota.used(), mib);
    }
    BOOST_CHECK_EQUAL(quota.used(), 0U);
}

BOOST_AUTO_TEST_CASE(only_the_first_slab_of_headers_outlasts_a_trim) {
    HeaderPool pool(domain, 4 * kib, 16 * kib);
    const std::size_t first_slab = in_whole_pages(16 * kib);
    std::vector<Block*> blocks;
    for (std::size_t i = 0; i < (first_slab + 256 * kib) / (4 * kib); ++i) {
        BOOST_REQUIRE(!pool.provide());
        blocks.push_back(&pool.take());
    }
    Block& still_in_use = *blocks.back();
    blocks.pop_back();
    for (Block* block : blocks) {
        pool.give_back(*block);
    }
    BOOST_CHECK(pool.trim());
    BOOST_CHECK_EQUAL(quota.used(), first_slab + 128 * kib);
    pool.give_back(still_in_use);
    BOOST_CHECK(pool.trim() && !pool.trim());
    BOOST_CHECK_EQUAL(quota.used(), first_slab);
}

BOOST_AUTO_TEST_SUITE_END()
