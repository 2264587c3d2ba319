#pragma once

// A Lender and all that it needs, on a device that only keeps books.

#include <boost/test/unit_test.hpp>
#include <optional>

#include "mr/lender.hpp"
#include "mr/pools/transport_memory.hpp"
#include "tests/mr/allocations.hpp"

namespace mr_test {

using namespace allocations;
using namespace xprtrdma;
using namespace xprtrdma::mr;

inline const std::size_t page = page_size();

/// Its books are fixed arrays, so that it adds no allocation of its own.
struct Books final : ProtectionDomain {
    struct Pinned {
        MutableBytes memory;
        Access access = Access::none;
        /// If it is part of a dma-buf, where in that it begins.
        std::optional<std::uint64_t> dmabuf_offset{};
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
    [[nodiscard]] bool enforces_window_bounds() const noexcept override { return checks_windows; }
    int register_pages(const PageList& pages, Access access, Region& region) noexcept override {
        return register_region({pointer_to(pages.io_address()), pages.length}, access, region);
    }
    int register_dmabuf(const DmabufRange& range, Access access, Region& region) noexcept override {
        if (!has_dmabuf || allows(access, Access::bind)) {
            return has_dmabuf ? EINVAL : EOPNOTSUPP;
        }
        const int code = register_region(range.addresses, access, region);
        regions.at(made).dmabuf_offset = range.offset;
        return code;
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
    bool checks_windows = true;
    bool has_page_lists = false;
    bool has_dmabuf = true;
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

inline Settings with(const Strategy& strategy, Settings settings) {
    settings.strategy = &strategy == &fmr()      ? StrategyWanted::fmr
                        : &strategy == &frwr()   ? StrategyWanted::frwr
                        : &strategy == &bounce() ? StrategyWanted::bounce
                                                 : StrategyWanted::prereg;
    return settings;
}

struct Rig {
    explicit Rig(const Strategy& strategy = frwr(), const Settings& settings = {},
                 bool page_lists = false)
        : books(std::make_shared<Books>()),
          server(with(strategy, settings), process),
          quota(settings.max_pinned, process),
          on_device(view, quota, books, attach(page_lists)),
          lender(on_device, strategy, settings, strategy.allows_remote_invalidation(), counters) {}
    ~Rig() { give_back(); }

    std::shared_ptr<ServerMemory::DomainRegions> attach(bool page_lists) {
        device.has_page_lists = page_lists;
        return server.attach(books);
    }
    void add(const RegisteredMemory& range) {
        server.add(range);
        show(view);
    }
    /// Lets a view look up any part of `memory`, as a call's holds would.
    void show(RegistryView& to) const {
        const iovec all = as_iovec(memory.memory());
        Holds holds;
        BOOST_REQUIRE(!to.hold(Scatter({&all, 1}), {}, holds));
        holds.release();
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
    RegistryView view{server, log};
    Quota quota;
    DeviceMemory on_device;
    Domain& domain = on_device.domain();
    Failure failure;
    Lender lender;
    Loan loan;
    std::vector<iovec> parts;
};

using Sizes = std::vector<std::size_t>;
inline const std::array<const Strategy*, 4> every_strategy{&fmr(), &frwr(), &prereg(), &bounce()};

}  // namespace mr_test
