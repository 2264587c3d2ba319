// MWs, pools and both strategies, on a device that only keeps books.

#include <sys/mman.h>

#include <boost/test/unit_test.hpp>
#include <map>
#include <set>

#include "mr/lender.hpp"
#include "mr/transport_memory.hpp"

using namespace xprtrdma;
using namespace xprtrdma::mr;

namespace {

/// How many allocations, of any kind, succeed before one fails; negative for all of them.
int allocations_left = -1;
std::ptrdiff_t heap_blocks = 0;
std::ptrdiff_t mappings = 0;

bool may_allocate() {
    return allocations_left < 0 || allocations_left-- != 0;
}

}  // namespace

// The linker sends the library's calls here; see CMakeLists.txt.
extern "C" {
void* __real__Znwm(std::size_t size);
void* __real__Znam(std::size_t size);
void __real__ZdlPv(void* block);
void __real__ZdaPv(void* block);
void* __real_mmap(void* at, std::size_t length, int protection, int flags, int fd, off_t offset);
int __real_munmap(void* at, std::size_t length);

void* __wrap__Znwm(std::size_t size) {
    return may_allocate() ? (++heap_blocks, __real__Znwm(size)) : throw std::bad_alloc();
}
void* __wrap__Znam(std::size_t size) {
    return may_allocate() ? (++heap_blocks, __real__Znam(size)) : throw std::bad_alloc();
}
void __wrap__ZdlPv(void* block) {
    heap_blocks -= block != nullptr ? 1 : 0;
    __real__ZdlPv(block);
}
void __wrap__ZdlPvm(void* block, std::size_t /*size*/) {
    __wrap__ZdlPv(block);
}
void __wrap__ZdaPv(void* block) {
    heap_blocks -= block != nullptr ? 1 : 0;
    __real__ZdaPv(block);
}
void* __wrap_mmap(void* at, std::size_t length, int protection, int flags, int fd, off_t offset) {
    return may_allocate() ? (++mappings, __real_mmap(at, length, protection, flags, fd, offset))
                          : MAP_FAILED;
}
int __wrap_munmap(void* at, std::size_t length) {
    --mappings;
    return __real_munmap(at, length);
}
}

namespace {

const std::size_t page = page_size();

/// Its books are fixed arrays, so that it adds no allocation of its own.
struct Books final : ProtectionDomain {
    struct Pinned {
        MutableBytes memory;
        Access access = Access::none;
    };

    [[nodiscard]] const char* name() const noexcept override { return "books0"; }
    int register_region(MutableBytes memory, Access access, Region& region) noexcept override {
        if (!may_allocate() || memory.data() == unpinnable) {
            return memory.data() == unpinnable ? EFAULT : ENOMEM;
        }
        Pinned& pinned = regions.at(++made);
        pinned = {memory, access};
        region = {&pinned, made, made};
        ++live_regions;
        return 0;
    }
    [[nodiscard]] bool maps_page_lists() const noexcept override { return has_page_lists; }
    int register_pages(const PageList& pages, Access access, Region& region) noexcept override {
        return register_region({pointer_to(pages.io_address()), pages.length}, access, region);
    }
    int deregister_region(const Region& region) noexcept override {
        if (gone) {
            return EIO;
        }
        *static_cast<Pinned*>(region.handle) = {};
        --live_regions;
        return 0;
    }
    int allocate_window(Window& window) noexcept override {
        if (!has_windows || !may_allocate()) {
            return has_windows ? ENOMEM : EOPNOTSUPP;
        }
        window = {this, ++windows_made << 8};
        ++live_windows;
        return 0;
    }
    void free_window(const Window& /*window*/) noexcept override { --live_windows; }

    std::array<Pinned, 256> regions{};
    std::uint32_t made = 0;
    std::uint32_t windows_made = 0;
    int live_regions = 0;
    int live_windows = 0;
    bool has_windows = true;
    bool has_page_lists = false;
    bool gone = false;
    const std::byte* unpinnable = nullptr;
};

struct Requests final : WindowQueue {
    void bind(const Bind& bind) noexcept override { binds.push_back(bind); }
    void invalidate(std::uint32_t key) noexcept override { invalidations.push_back(key); }
    std::vector<Bind> binds;
    std::vector<std::uint32_t> invalidations;
};

/// A process with no limit on locked memory.
struct Unlimited final : LockedMemory {
    [[nodiscard]] std::size_t ask_limit() const noexcept override { return SIZE_MAX; }
};

Settings with(const Strategy& strategy, Settings settings) {
    settings.strategy = &strategy == &fmr() ? StrategyWanted::fmr : StrategyWanted::frwr;
    return settings;
}

struct Rig {
    explicit Rig(const Strategy& strategy = frwr(), const Settings& settings = {},
                 bool page_lists = false)
        : books(std::make_shared<Books>()),
          server(with(strategy, settings), process),
          on_device(server, attach(page_lists), log),
          lender(domain, on_device.regions(), strategy, settings, counters) {}
    ~Rig() { give_back(); }

    std::shared_ptr<ServerMemory::DomainRegions> attach(bool page_lists) {
        device.has_page_lists = page_lists;
        return server.attach(books);
    }
    bool lend(std::vector<iovec> given, Access access = Access::remote_read) {
        parts = std::move(given);
        failure = lender.lend(loan, Scatter(parts), access);
        return !failure;
    }
    /// Null if it cannot be had.
    BufferPool::Lease take_buffer(std::size_t size) {
        BufferPool::Lease buffer;
        failure = domain.buffers().take(size, buffer);
        return buffer;
    }
    void give_back() {
        lender.take_back(loan);
        loan.return_buffer();
    }
    [[nodiscard]] iovec piece(std::size_t offset, std::size_t length) const {
        return {&memory.memory()[offset], length};
    }
    /// Each segment, as its offset in `memory` and its length.
    [[nodiscard]] std::vector<std::size_t> segments() const {
        std::vector<std::size_t> all;
        for (const Mw& mw : loan.mws()) {
            all.push_back(mw.memory().data() - memory.memory().data());
            all.push_back(mw.memory().size());
        }
        return all;
    }

    Pages memory{5 * mib};
    std::shared_ptr<Books> books;
    Books& device = *books;
    Requests queue;
    Counters counters;
    FaultLog log;
    Unlimited process;
    ServerMemory server;
    DeviceMemory on_device;
    Domain& domain = on_device.domain();
    Failure failure;
    Lender lender;
    Loan loan;
    std::vector<iovec> parts;
};

using Sizes = std::vector<std::size_t>;
const std::array<const Strategy*, 2> both{&fmr(), &frwr()};

/// Runs `build` with each of its allocations failing in turn, until it has enough.
int fail_each_step(const std::function<Failure(Domain&, Counters&)>& build) {
    for (int step = 0;; ++step) {
        Books device;
        Counters counters;
        Unlimited process;
        Quota quota(256 * mib, process);
        const auto blocks = heap_blocks;
        const auto mapped = mappings;
        bool built = false;
        {
            Domain domain(device, frwr().traits().backing, quota);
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
        quota.add_to(counters);
        const auto leaked = heap_blocks - blocks;
        BOOST_REQUIRE_EQUAL(leaked, 0);
        BOOST_REQUIRE_EQUAL(mappings, mapped);
        BOOST_REQUIRE_EQUAL(device.live_regions + device.live_windows, 0);
        BOOST_REQUIRE_EQUAL(quota.used() + counters.pinned_bytes, 0U);
        if (built) {
            return step;
        }
    }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(physaddrs)

BOOST_AUTO_TEST_CASE(has_one_entry_more_than_the_largest_payload_has_pages) {
    BOOST_CHECK_EQUAL(Mw(64 * page).capacity(), 65U);
    BOOST_CHECK_EQUAL(Mw(64 * page + 1).capacity(), 66U);
    BOOST_CHECK_EQUAL(Mw(4 * mib).capacity(), 4 * mib / page + 1);
}

BOOST_AUTO_TEST_CASE(records_each_page_that_an_unaligned_run_touches) {
    const Pages pages(4 * page);
    const std::uint64_t base = address_of(pages.memory().data());
    Mw mw(mib);
    BOOST_CHECK_EQUAL(mw.append(pages.memory().subspan(page - 1, 2)), 2U);
    BOOST_CHECK_EQUAL(mw.append(pages.memory().subspan(page + 1, page)), page);
    const std::vector<std::uint64_t> expected{base, base + page, base + 2 * page};
    BOOST_TEST(mw.physaddrs() == expected, boost::test_tools::per_element());
    BOOST_CHECK_EQUAL(address_of(mw.memory().data()), base + page - 1);
    BOOST_CHECK_EQUAL(mw.memory().size(), page + 2);
    BOOST_CHECK_EQUAL(mw.append(pages.memory().subspan(2 * page + 2, 1)), 0U);
}

BOOST_AUTO_TEST_CASE(adjacent_segments_merge_and_a_hole_starts_the_next_mw) {
    for (const Strategy* strategy : both) {
        Rig rig(*strategy);
        rig.server.add({rig.memory.memory()});
        BOOST_REQUIRE(rig.lend({rig.piece(5, 100), rig.piece(105, 9000), rig.piece(0, 0),
                                rig.piece(9105, 1), rig.piece(9107, 50), rig.piece(0, 5)}));
        BOOST_TEST(rig.segments() == (Sizes{5, 9101, 9107, 50, 0, 5}));
        BOOST_CHECK_EQUAL(rig.counters.copied_bytes, 0U);
    }
}

BOOST_AUTO_TEST_CASE(the_largest_payload_is_one_key_at_any_alignment) {
    for (const Strategy* strategy : both) {
        Rig rig(*strategy, {.max_payload = 4 * mib});
        for (const std::size_t offset : {0UL, 1UL, page - 1}) {
            BOOST_REQUIRE(rig.lend({rig.piece(offset, 4 * mib)}));
            BOOST_TEST(rig.segments() == (Sizes{offset, 4 * mib}));
            BOOST_CHECK_EQUAL(rig.loan.mws().front().physaddrs().size(),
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
        BOOST_CHECK_EQUAL(rig.device.live_regions, static_cast<int>(rig.loan.segments()));
        BOOST_CHECK(count == 16 ||
                    std::equal(expected.begin(), expected.end(), rig.loan.buffer().data()));
    }
}

BOOST_AUTO_TEST_CASE(scattered_pages_are_one_segment_where_the_device_maps_page_lists) {
    for (const Strategy* strategy : both) {
        Rig rig(*strategy, {}, true);
        rig.server.add({rig.memory.memory()});
        std::vector<iovec> parts{rig.piece(100, page - 100)};
        std::vector<std::uint64_t> expected{address_of(rig.memory.memory().data())};
        for (std::size_t i = 1; i < 16; ++i) {
            parts.push_back(rig.piece(2 * i * page, page));
            expected.push_back(address_of(parts.back().iov_base));
        }
        BOOST_REQUIRE(rig.lend(parts));
        BOOST_REQUIRE_EQUAL(rig.loan.segments(), 1U);
        BOOST_TEST(rig.loan.mws().front().physaddrs() == expected,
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
                       const auto& books = static_cast<Books&>(domain.protection_domain());
                       const int whole = failure ? 0 : static_cast<int>(MwPool::batch);
                       return books.live_windows == whole ? failure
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

BOOST_AUTO_TEST_SUITE(strategies)

BOOST_AUTO_TEST_CASE(fmr_registers_exactly_the_payload_in_one_direction) {
    Rig rig(fmr());
    rig.server.add({rig.memory.memory()});
    for (const Access access : {Access::remote_read, Access::remote_write}) {
        BOOST_REQUIRE(rig.lend({rig.piece(7, 5000)}, access));
        rig.lender.post(rig.loan, rig.queue);
        const std::uint32_t key = rig.loan.mws().front().key;
        const Books::Pinned& pinned = rig.device.regions.at(key);
        BOOST_CHECK(pinned.memory.data() == &rig.memory.memory()[7] &&
                    pinned.memory.size() == 5000);
        BOOST_CHECK(allows(pinned.access, Access::remote_read) == (access == Access::remote_read));
        BOOST_CHECK(allows(pinned.access, Access::remote_write) ==
                    (access == Access::remote_write));
        BOOST_CHECK(!rig.lender.invalidated(rig.loan, key));

        BOOST_CHECK(rig.lender.unmap(rig.loan, rig.queue, rig.counters.local_invalidations) ==
                    Unmapped::now);
        BOOST_CHECK_EQUAL(rig.device.live_regions, 0);
        rig.give_back();
    }
    BOOST_CHECK(rig.queue.binds.empty() && rig.queue.invalidations.empty());
}

BOOST_AUTO_TEST_CASE(frwr_binds_a_window_and_invalidates_each_key_once) {
    Rig rig;
    rig.server.add({rig.memory.memory()});
    BOOST_REQUIRE(rig.lend({rig.piece(7, 5000), rig.piece(6000, 1)}, Access::remote_write));
    rig.lender.post(rig.loan, rig.queue);
    BOOST_REQUIRE_EQUAL(rig.queue.binds.size(), 2U);
    const Bind& bind = rig.queue.binds[0];
    BOOST_CHECK(bind.memory.data() == &rig.memory.memory()[7] && bind.memory.size() == 5000);
    BOOST_CHECK(bind.access == Access::remote_write);
    BOOST_CHECK_EQUAL(rig.device.made, 1U);

    BOOST_CHECK(rig.lender.invalidated(rig.loan, bind.window.key));
    BOOST_CHECK(!rig.lender.invalidated(rig.loan, bind.window.key));
    std::uint64_t count = 0;
    BOOST_CHECK(rig.lender.unmap(rig.loan, rig.queue, count) == Unmapped::on_completion);
    BOOST_CHECK(rig.lender.unmap(rig.loan, rig.queue, count) == Unmapped::now);
    BOOST_TEST(rig.queue.invalidations == std::vector{rig.queue.binds[1].window.key});
}

BOOST_AUTO_TEST_CASE(mws_are_reused_oldest_first_so_keys_repeat_late) {
    Rig rig;
    std::set<std::uint32_t> keys;
    for (std::size_t i = 0; i < 256 * MwPool::batch; ++i) {
        BOOST_REQUIRE(!rig.lender.lend_buffer(rig.loan, 1, Access::remote_write));
        rig.lender.post(rig.loan, rig.queue);
        keys.insert(rig.loan.mws().front().key);
        rig.give_back();
    }
    BOOST_CHECK_EQUAL(keys.size(), 256 * MwPool::batch);
}

BOOST_AUTO_TEST_CASE(plain_memory_is_copied_up_to_the_crossover_and_pinned_beyond) {
    for (const Strategy* strategy : both) {
        Rig rig(*strategy, {.frwr_copy = 5000, .fmr_copy = 3000});
        const std::size_t crossover = strategy == &frwr() ? 5000 : 3000;
        BOOST_REQUIRE(rig.lend({rig.piece(1, crossover)}));
        BOOST_CHECK(!rig.loan.in_place());
        rig.give_back();
        const int standing = rig.device.live_regions;
        BOOST_REQUIRE(rig.lend({rig.piece(1, crossover + 1)}));
        BOOST_CHECK(rig.loan.in_place());
        BOOST_CHECK_EQUAL(rig.device.live_regions, standing + 1);
        rig.give_back();
        BOOST_CHECK_EQUAL(rig.device.live_regions, standing);
        BOOST_CHECK_EQUAL(rig.counters.copied_bytes, crossover);

        rig.device.unpinnable = rig.memory.memory().data();
        BOOST_REQUIRE(rig.lend({rig.piece(0, mib)}));
        BOOST_CHECK_EQUAL(rig.counters.copied_bytes, crossover + mib);
    }
}

BOOST_AUTO_TEST_CASE(a_window_never_spans_two_regions) {
    Rig rig;
    rig.server.add({rig.memory.memory().first(page)});
    rig.server.add({rig.memory.memory().subspan(page, page)});
    BOOST_REQUIRE(rig.lend({rig.piece(0, page), rig.piece(page, page)}));
    BOOST_TEST(rig.segments() == (Sizes{0, page, page, page}));
    rig.give_back();
    BOOST_REQUIRE(rig.lend({rig.piece(page, page + 1)}));
    BOOST_CHECK(!rig.loan.in_place());
}

BOOST_AUTO_TEST_CASE(auto_falls_back_once_and_a_named_strategy_never) {
    Books device;
    BOOST_CHECK(&StrategyChoice(StrategyWanted::automatic).for_device(device) == &frwr());
    BOOST_CHECK(&StrategyChoice(StrategyWanted::fmr).for_device(device) == &fmr());
    StrategyChoice settled(StrategyWanted::automatic);
    settled.settle();

    device.has_windows = false;
    BOOST_CHECK(&StrategyChoice(StrategyWanted::automatic).for_device(device) == &fmr());
    const auto names_fmr = [](const Error& error) {
        return std::string(error.what())
            .ends_with("books0: it gives no type 2 memory window; use strategy=fmr");
    };
    BOOST_CHECK_EXCEPTION(StrategyChoice(StrategyWanted::frwr).for_device(device), Error,
                          names_fmr);
    BOOST_CHECK_EXCEPTION(settled.for_device(device), Error, names_fmr);
    BOOST_CHECK_EQUAL(device.live_windows, 0);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(pools, Rig)

BOOST_AUTO_TEST_CASE(headers_come_from_small_slabs_with_their_keys_read_once) {
    HeaderPool pool(domain, 4 * kib);
    std::map<std::uint32_t, std::set<const std::byte*>> by_key;
    for (int i = 0; i < 128; ++i) {
        BOOST_REQUIRE(!pool.provide());
        const Block* block = &pool.take();
        const Books::Pinned& slab = device.regions.at(block->lkey);
        BOOST_CHECK(overlap(slab.memory, block->memory) && slab.memory.size() == 128 * kib);
        BOOST_CHECK(slab.access == Access::local_write);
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
        Lender refusing(domain, on_device.regions(), fmr(), {}, counters);
        const iovec part = piece(0, mib);
        BOOST_REQUIRE(!refusing.lend(loan, Scatter({&part, 1}), Access::remote_write));
        refusing.post(loan, queue);
        device.gone = true;
        BOOST_CHECK(refusing.unmap(loan, queue, counters.local_invalidations) == Unmapped::refused);
        refusing.take_back(loan);
        BOOST_CHECK_EQUAL(server.quota().used(), mib);
    }
    BOOST_CHECK_EQUAL(server.quota().used(), 0U);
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
    BOOST_CHECK_EQUAL(server.quota().used(), (16 + 128) * kib);
    pool.give_back(still_in_use);
    BOOST_CHECK(pool.trim() && !pool.trim());
    BOOST_CHECK_EQUAL(server.quota().used(), 16 * kib);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(registered_memory, Rig)

BOOST_AUTO_TEST_CASE(is_pinned_once_for_each_device_and_cannot_overlap) {
    server.add({memory.memory().subspan(10, 10)});
    for (const std::size_t start : {1, 10, 19}) {
        BOOST_CHECK_THROW(server.add({memory.memory().subspan(start, 10)}), Error);
    }
    server.add({memory.memory().first(10)});
    BOOST_CHECK(server.attach(books).get() == &on_device.device());
    BOOST_CHECK_EQUAL(device.made, 2U);

    const auto later = std::make_shared<Books>();
    {
        DeviceMemory second(server, server.attach(later), log);
        BOOST_CHECK_EQUAL(later->made, 0U);
        for (int use = 0; use < 2; ++use) {
            BOOST_CHECK(second.regions().find(memory.memory().first(10)).region != nullptr);
            BOOST_CHECK_EQUAL(later->made, 1U);
        }
    }
    BOOST_CHECK_EQUAL(later->live_regions, 0);
    BOOST_CHECK_EQUAL(device.live_regions, 2);
}

BOOST_AUTO_TEST_CASE(that_a_later_device_refuses_is_reported) {
    server.add({memory.memory()});
    const auto later = std::make_shared<Books>();
    later->unpinnable = memory.memory().data();
    DeviceMemory second(server, server.attach(later), log);
    BOOST_CHECK(second.regions().find(memory.memory()).region == nullptr);
    BOOST_CHECK_EQUAL(log.latest().code(), EFAULT);
    server.quota().add_to(counters);
    BOOST_CHECK_EQUAL(counters.pin_failures, 1U);
}

BOOST_AUTO_TEST_CASE(of_a_device_is_never_copied) {
    for (const Strategy* strategy : both) {
        Rig rig(*strategy);
        const MutableBytes range = rig.memory.memory();
        BOOST_REQUIRE_EQUAL(mprotect(range.data(), range.size(), PROT_NONE), 0);
        rig.server.add({range, RegisteredMemory::Kind::dmabuf});
        BOOST_CHECK(rig.lend({rig.piece(0, 100)}) && rig.loan.in_place());
        rig.give_back();
        std::vector<iovec> scattered;
        for (std::size_t i = 0; i <= max_segments; ++i) {
            scattered.push_back(rig.piece(2 * i, 1));
        }
        BOOST_CHECK(!rig.lend(scattered) && rig.failure.cause == Failure::Cause::not_copyable);
    }
}

BOOST_AUTO_TEST_SUITE_END()
