#pragma once

// A Lender and all that it needs, on a device that only keeps books.

#include <boost/test/unit_test.hpp>

#include "mr/lender.hpp"
#include "mr/pools/transport_memory.hpp"
#include "tests/mr/allocations.hpp"
#include "tests/xprt/nic.hpp"

namespace mr_test {

using namespace allocations;
using namespace xprtrdma;
using namespace xprtrdma::mr;

inline const std::size_t page = page_size();

/// The model's device, alone in its host. Each region and window counts as an allocation.
struct Device final : model::Host, model::Nic {
    Device() : Nic(static_cast<Host&>(*this)) {
        allows_standing_keys = true;
        fail = [this](model::Step step, unsigned /*port*/) {
            if (step == model::Step::window && !has_windows) {
                return EOPNOTSUPP;
            }
            return may_allocate() ? 0 : ENOMEM;
        };
    }

    [[nodiscard]] const Entry& region(std::uint32_t key) const {
        BOOST_REQUIRE(find(key) != nullptr);
        return *find(key);
    }

    bool has_windows = true;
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
        : nic(std::make_shared<Device>()),
          server(with(strategy, settings), process),
          quota(settings.max_pinned, process),
          on_device(view, quota, nic, attach(page_lists)),
          lender(on_device, strategy, settings, strategy.allows_remote_invalidation(), counters) {}
    ~Rig() { give_back(); }

    std::shared_ptr<ServerMemory::DomainRegions> attach(bool page_lists) {
        device.has_page_lists = page_lists;
        return server.attach(nic);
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
    std::shared_ptr<Device> nic;
    Device& device = *nic;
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
