// What each strategy asks of the device.

#include <set>

#include "tests/mr/rig.hpp"

using namespace mr_test;

BOOST_AUTO_TEST_SUITE(strategies)

BOOST_AUTO_TEST_CASE(fmr_registers_exactly_the_payload_in_one_direction) {
    Rig rig(fmr());
    rig.add({rig.memory.memory()});
    for (const Access access : {Access::remote_read, Access::remote_write}) {
        BOOST_REQUIRE(rig.lend({rig.piece(7, 5000)}, access));
        Lender::post(rig.loan, rig.queue);
        const std::uint32_t key = rig.loan.mws().front().key;
        const Device::Entry& pinned = rig.device.region(key);
        BOOST_CHECK(pinned.memory.data() == &rig.memory.memory()[7] &&
                    pinned.memory.size() == 5000);
        BOOST_CHECK(allows(pinned.access, Access::remote_read) == (access == Access::remote_read));
        BOOST_CHECK(allows(pinned.access, Access::remote_write) ==
                    (access == Access::remote_write));
        BOOST_CHECK(!rig.lender.invalidated(rig.loan, key));

        BOOST_CHECK(Lender::unmap(rig.loan, rig.queue) == Unmapped::now);
        BOOST_CHECK_EQUAL(rig.device.live_regions(), 0U);
        rig.give_back();
    }
    BOOST_CHECK(rig.queue.binds.empty() && rig.queue.invalidations.empty());
}

BOOST_AUTO_TEST_CASE(frwr_binds_a_window_and_invalidates_each_key_once) {
    Rig rig;
    rig.add({rig.memory.memory()});
    BOOST_REQUIRE(rig.lend({rig.piece(7, 5000), rig.piece(6000, 1)}, Access::remote_write));
    Lender::post(rig.loan, rig.queue);
    BOOST_REQUIRE_EQUAL(rig.queue.binds.size(), 2U);
    const Bind& bind = rig.queue.binds[0];
    BOOST_CHECK(bind.memory.data() == &rig.memory.memory()[7] && bind.memory.size() == 5000);
    BOOST_CHECK(bind.access == Access::remote_write);
    BOOST_CHECK_EQUAL(rig.device.registrations, 1U);

    BOOST_CHECK(rig.lender.invalidated(rig.loan, bind.window.key));
    BOOST_CHECK(!rig.lender.invalidated(rig.loan, bind.window.key));
    BOOST_CHECK(Lender::unmap(rig.loan, rig.queue) == Unmapped::on_completion);
    BOOST_CHECK(Lender::unmap(rig.loan, rig.queue) == Unmapped::now);
    BOOST_TEST(rig.queue.invalidations == std::vector{rig.queue.binds[1].window.key});
}

BOOST_AUTO_TEST_CASE(prereg_names_a_standing_key_and_asks_nothing_of_the_device) {
    Rig rig(prereg());
    rig.add({rig.memory.memory().first(mib)});
    rig.take_buffer(5000).reset();
    for (const Access access : {Access::remote_read, Access::remote_write}) {
        // Registered memory, and then plain memory, which is copied through the pool.
        for (const std::size_t offset : {7UL, 2 * mib}) {
            BOOST_REQUIRE(rig.lend({rig.piece(offset, 5000)}, access));
            BOOST_CHECK_EQUAL(Lender::post(rig.loan, rig.queue), 0U);
            const std::uint32_t key = rig.loan.mws().front().key;
            BOOST_CHECK(rig.device.region(key).standing());
            BOOST_CHECK_EQUAL(overlap(rig.device.region(key).memory, rig.memory.memory()),
                              offset < mib);
            BOOST_CHECK(!rig.lender.invalidated(rig.loan, key));
            rig.give_back();
        }
    }
    BOOST_CHECK_EQUAL(rig.device.registrations, 2U);
    BOOST_CHECK_EQUAL(rig.device.live_regions(), 2U);
    BOOST_CHECK_EQUAL(rig.device.live_windows(), 0U);
}

BOOST_AUTO_TEST_CASE(prereg_lends_other_memory_for_one_call_and_in_one_direction) {
    Rig rig(prereg(), {.prereg_copy = 0});
    BOOST_REQUIRE(rig.lend({rig.piece(7, 5000)}, Access::remote_read));
    BOOST_CHECK_EQUAL(Lender::post(rig.loan, rig.queue), 1U);
    const Device::Entry& pinned = rig.device.region(rig.loan.mws().front().key);
    BOOST_CHECK(pinned.memory.size() == 5000 && pinned.access == Access::remote_read);
    BOOST_CHECK(Lender::unmap(rig.loan, rig.queue) == Unmapped::now);
    BOOST_CHECK_EQUAL(rig.device.live_regions(), 0U);
}

BOOST_AUTO_TEST_CASE(bounce_gives_a_standing_key_to_pool_buffers_only) {
    Rig rig(bounce());
    rig.add({rig.memory.memory()});
    BOOST_CHECK_EQUAL(rig.device.registrations, 0U);
    for (const Access access : {Access::remote_read, Access::remote_write}) {
        BOOST_REQUIRE(rig.lend({rig.piece(7, 256 * kib)}, access));
        BOOST_CHECK_EQUAL(Lender::post(rig.loan, rig.queue), 0U);
        const Device::Entry& buffer = rig.device.region(rig.loan.mws().front().key);
        BOOST_CHECK(buffer.standing() && !overlap(buffer.memory, rig.memory.memory()));
        rig.give_back();
    }
    BOOST_CHECK_EQUAL(rig.device.registrations, 1U);

    BOOST_REQUIRE(rig.lend({rig.piece(7, 256 * kib + 1)}, Access::remote_read));
    BOOST_CHECK_EQUAL(Lender::post(rig.loan, rig.queue), 1U);
    const Device::Entry& pinned = rig.device.region(rig.loan.mws().front().key);
    BOOST_CHECK(pinned.memory.size() == 256 * kib + 1 && pinned.access == Access::remote_read);
    BOOST_CHECK(Lender::unmap(rig.loan, rig.queue) == Unmapped::now);
    BOOST_CHECK_EQUAL(rig.device.live_regions(), 1U);
}

BOOST_AUTO_TEST_CASE(mws_are_reused_oldest_first_so_keys_repeat_late) {
    Rig rig;
    std::set<std::uint32_t> keys;
    for (std::size_t i = 0; i < 256 * MwPool::batch; ++i) {
        BOOST_REQUIRE(!rig.lender.lend_buffer(rig.loan, 1, Access::remote_write));
        Lender::post(rig.loan, rig.queue);
        keys.insert(rig.loan.mws().front().key);
        rig.give_back();
    }
    BOOST_CHECK_EQUAL(keys.size(), 256 * MwPool::batch);
}

BOOST_AUTO_TEST_CASE(plain_memory_is_copied_up_to_the_crossover_and_pinned_beyond) {
    for (const Strategy* strategy : every_strategy) {
        Rig rig(*strategy,
                {.frwr_copy = 5000, .fmr_copy = 3000, .prereg_copy = 4000, .bounce_copy = 2000});
        const std::size_t crossover = strategy == &frwr()     ? 5000
                                      : strategy == &fmr()    ? 3000
                                      : strategy == &prereg() ? 4000
                                                              : 2000;
        BOOST_REQUIRE(rig.lend({rig.piece(1, crossover)}));
        BOOST_CHECK(!rig.loan.in_place());
        rig.give_back();
        const std::size_t standing = rig.device.live_regions();
        BOOST_REQUIRE(rig.lend({rig.piece(1, crossover + 1)}));
        BOOST_CHECK(rig.loan.in_place());
        BOOST_CHECK_EQUAL(rig.device.live_regions(), standing + 1);
        rig.give_back();
        BOOST_CHECK_EQUAL(rig.device.live_regions(), standing);
        BOOST_CHECK_EQUAL(rig.counters.copied_bytes, crossover);

        rig.device.unpinnable = rig.memory.memory().data();
        BOOST_REQUIRE(rig.lend({rig.piece(0, mib)}));
        BOOST_CHECK_EQUAL(rig.counters.copied_bytes, crossover + mib);
    }
}

BOOST_AUTO_TEST_CASE(a_window_never_spans_two_regions) {
    Rig rig;
    rig.add({rig.memory.memory().first(page)});
    rig.add({rig.memory.memory().subspan(page, page)});
    BOOST_REQUIRE(rig.lend({rig.piece(0, page), rig.piece(page, page)}));
    BOOST_TEST(rig.segments() == (Sizes{0, page, page, page}));
    rig.give_back();
    BOOST_REQUIRE(rig.lend({rig.piece(page, page + 1)}));
    BOOST_CHECK(!rig.loan.in_place());
}

BOOST_AUTO_TEST_CASE(where_a_window_opens_its_region_auto_pins_a_range_only_to_lend_it_whole) {
    Rig rig;
    const auto device = std::make_shared<Device>();
    device->checks_window_bounds = false;
    ServerMemory server({}, rig.process);
    RegistryView view(server, rig.log);
    DeviceMemory memory(view, rig.quota, device, server.attach(device));
    const MutableBytes range = rig.memory.memory().subspan(7, mib);
    server.add({range});
    rig.show(view);
    for (const unsigned pins : {0U, 1U}) {
        for (const Bytes part : {range.first(mib - 1), range.subspan(1)}) {
            BOOST_CHECK(memory.find(part).region == nullptr);
        }
        BOOST_CHECK_EQUAL(device->registrations, pins);
        BOOST_CHECK(memory.find(range).region != nullptr);
        BOOST_CHECK_EQUAL(device->registrations, 1U);
    }

    DeviceMemory named(rig.view, rig.quota, device, rig.server.attach(device));
    rig.add({range});
    BOOST_CHECK(named.find(range.subspan(1)).region != nullptr);
}

BOOST_AUTO_TEST_CASE(auto_falls_back_once_and_a_named_strategy_never) {
    Device device;
    BOOST_CHECK(&StrategyChoice(StrategyWanted::automatic).for_device(device) == &frwr());
    BOOST_CHECK(&StrategyChoice(StrategyWanted::fmr).for_device(device) == &fmr());
    StrategyChoice settled(StrategyWanted::automatic);
    settled.settle(frwr());

    device.has_windows = false;
    BOOST_CHECK(&StrategyChoice(StrategyWanted::automatic).for_device(device) == &bounce());
    const auto names_fmr = [](const Error& error) {
        return std::string(error.what())
            .ends_with("model0: it gives no type 2 memory window; use strategy=fmr");
    };
    BOOST_CHECK_EXCEPTION(StrategyChoice(StrategyWanted::frwr).for_device(device), Error,
                          names_fmr);
    BOOST_CHECK_EXCEPTION(settled.for_device(device), Error, names_fmr);
    BOOST_CHECK_EQUAL(device.live_windows(), 0U);
}

BOOST_AUTO_TEST_SUITE_END()
