// FRWR: mapping is a work request, chained ahead of the Send, and unmapping is an invalidation.
// User space has no fast-register request, so each MW has a type 2 memory window, bound over the
// payload inside a region that has no remote right of its own. A device that takes a page list
// binds the window over that list instead, as the kernel's fast registration does.
//
// Normally the server's Send with Invalidate ends the loan. Otherwise a LOCAL_INV does, once it
// has completed. If the connection breaks first, a flushed request proves nothing, and the window
// is freed instead: see MwPool::free_windows.
//
// The kernel lets no window be bound to a dma-buf's region, so `fmr` lends those.

#include <cerrno>

#include "mr/mw.hpp"
#include "mr/pools/domain.hpp"
#include "mr/strategy.hpp"

namespace xprtrdma::mr {
namespace {

/// The device chooses the upper 24 bits.
constexpr std::uint32_t next_key(std::uint32_t key) {
    return (key & ~0xffU) | ((key + 1) & 0xffU);
}

class Frwr final : public Strategy {
public:
    [[nodiscard]] const char* name() const noexcept override { return "frwr"; }

    [[nodiscard]] std::size_t copy_limit(const Settings& settings) const noexcept override {
        return settings.frwr_copy;
    }
    [[nodiscard]] Access pool_rights() const noexcept override {
        return Access::local_write | Access::bind;
    }
    /// Where a window opens its whole region, `auto` binds none over a part of one.
    [[nodiscard]] InPlace lends_registered(const ProtectionDomain& domain,
                                           StrategyWanted wanted) const noexcept override {
        return wanted == StrategyWanted::automatic && !domain.enforces_window_bounds()
                   ? InPlace::whole_ranges
                   : InPlace::always;
    }
    [[nodiscard]] Access call_rights(Access /*lent*/, bool backed) const noexcept override {
        return backed ? Access::none : pool_rights();
    }

    [[nodiscard]] bool allows_remote_invalidation() const noexcept override { return true; }
    /// A bind and a Send, or more if a call has two keys or must invalidate its own. Calls that
    /// take more than this on average wait for completions.
    [[nodiscard]] std::uint32_t requests_per_call() const noexcept override { return 4; }
    [[nodiscard]] bool needs_trial() const noexcept override { return true; }

    Failure equip(ProtectionDomain& domain, Mw& mw) const noexcept override {
        if (const int code = domain.allocate_window(mw.window)) {
            mw.window = {};
            return {Failure::Cause::window_refused, code};
        }
        return {};
    }

    Failure map(Domain& domain, Mw& mw) const noexcept override {
        mw.key = next_key(mw.window.key);
        if (mw.backing != nullptr || mw.needs_page_list) {
            return {};
        }
        mw.backing = &mw.registration.region();
        return mw.registration ? Failure()
                               : domain.back(mw.memory(), Charge::call, mw.registration);
    }

    bool post(Mw& mw, WindowQueue& queue) const noexcept override {
        mw.window.key = mw.key;
        if (mw.needs_page_list) {
            queue.bind({mw.window, {}, {}, mw.access, &mw.pages()});
        } else {
            queue.bind({mw.window, *mw.backing, mw.memory(), mw.access});
        }
        return true;
    }

    Unmapped unmap(Mw& mw, WindowQueue& queue) const noexcept override {
        queue.invalidate(mw.key);
        return Unmapped::on_completion;
    }
};

}  // namespace

const Strategy& frwr() noexcept {
    static constexpr Frwr strategy;
    return strategy;
}

}  // namespace xprtrdma::mr
