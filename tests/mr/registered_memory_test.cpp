// The application's registered memory: the host's, and dma-bufs.

#include <sys/mman.h>

#include "tests/mr/rig.hpp"

using namespace mr_test;

namespace {

/// Registers the rig's memory as part of a dma-buf, and takes away the processor's access to it.
void add_as_dmabuf(Rig& rig, std::uint64_t offset) {
    const MutableBytes range = rig.memory.memory();
    BOOST_REQUIRE_EQUAL(mprotect(range.data(), range.size(), PROT_NONE), 0);
    rig.add({range, std::make_shared<Descriptor>(), offset});
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(registered_memory, Rig)

BOOST_AUTO_TEST_CASE(is_pinned_once_for_each_device_and_cannot_overlap) {
    add({memory.memory().subspan(10, 10)});
    for (const std::size_t start : {1, 10, 19}) {
        BOOST_CHECK_THROW(add({memory.memory().subspan(start, 10)}), Error);
    }
    add({memory.memory().first(10)});
    BOOST_CHECK(server.attach(nic).get() == &on_device.device());
    BOOST_CHECK_EQUAL(device.registrations, 2U);

    const auto later = std::make_shared<Device>();
    {
        DeviceMemory second(view, quota, later, server.attach(later));
        BOOST_CHECK_EQUAL(later->registrations, 0U);
        for (int use = 0; use < 2; ++use) {
            BOOST_CHECK(second.find(memory.memory().first(10)).region != nullptr);
            BOOST_CHECK_EQUAL(later->registrations, 1U);
        }
    }
    BOOST_CHECK_EQUAL(later->live_regions(), 0U);
    BOOST_CHECK_EQUAL(device.live_regions(), 2U);
}

BOOST_AUTO_TEST_CASE(that_a_later_device_refuses_is_reported) {
    add({memory.memory()});
    const auto later = std::make_shared<Device>();
    later->unpinnable = memory.memory().data();
    DeviceMemory second(view, quota, later, server.attach(later));
    BOOST_CHECK(second.find(memory.memory()).region == nullptr);
    BOOST_CHECK_EQUAL(log.latest().code(), EFAULT);
    server.quota().write_to(counters);
    BOOST_CHECK_EQUAL(counters.pin_failures, 1U);
}

BOOST_AUTO_TEST_CASE(in_a_dmabuf_is_lent_in_place_with_no_window_and_counts_against_no_limit) {
    for (const Strategy* strategy : every_strategy) {
        Rig rig(*strategy);
        add_as_dmabuf(rig, 3 * page);
        const iovec part = rig.piece(7, 1);
        BOOST_REQUIRE(!rig.lender.lend_dmabuf(rig.loan, Scatter({&part, 1}), Access::remote_write));
        Lender::post(rig.loan, rig.queue);
        BOOST_CHECK(rig.loan.in_place() && rig.queue.binds.empty());
        const Device::Entry& pinned = rig.device.region(rig.loan.mws().front().key);
        const bool standing = strategy == &prereg();
        BOOST_CHECK(pinned.dmabuf_offset == 3 * page + (standing ? 0 : 7));
        BOOST_CHECK_EQUAL(pinned.memory.size(), standing ? 5 * mib : 1);
        BOOST_CHECK_EQUAL(allows(pinned.access, Access::remote_read), standing);
        BOOST_CHECK_EQUAL(rig.quota.used(), 0U);
        rig.give_back();
        BOOST_CHECK_EQUAL(rig.device.live_regions(), 1U);
    }
}

BOOST_AUTO_TEST_CASE(in_a_dmabuf_is_never_copied) {
    for (const Strategy* strategy : every_strategy) {
        Rig rig(*strategy);
        add_as_dmabuf(rig, 0);
        std::vector<iovec> scattered;
        for (std::size_t i = 0; i <= max_segments; ++i) {
            scattered.push_back(rig.piece(2 * i, 1));
        }
        const Failure refusal =
            rig.lender.lend_dmabuf(rig.loan, Scatter(scattered), Access::remote_read);
        BOOST_CHECK(refusal.cause == Failure::Cause::not_copyable);
        BOOST_CHECK_EQUAL(rig.loan.segments(), 0U);
    }
}

BOOST_AUTO_TEST_CASE(in_a_dmabuf_is_refused_by_a_device_that_takes_none) {
    add_as_dmabuf(*this, 0);
    const auto later = std::make_shared<Device>();
    later->has_dmabuf = false;
    DeviceMemory second(view, quota, later, server.attach(later));
    Lender other(second, frwr(), {}, false, counters);
    const iovec part = piece(0, 100);
    const Failure refusal = other.lend_dmabuf(loan, Scatter({&part, 1}), Access::remote_read);
    BOOST_CHECK(refusal.cause == Failure::Cause::dmabuf_refused && refusal.code == EOPNOTSUPP);

    server.remove(memory.memory().data());
    BOOST_CHECK_THROW(add_as_dmabuf(*this, 0), Error);
    BOOST_CHECK(!server.has_dmabuf());
    BOOST_CHECK_EQUAL(device.live_regions(), 0U);
}

BOOST_AUTO_TEST_SUITE_END()
