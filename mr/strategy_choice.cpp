#include "mr/strategy_choice.hpp"

#include <cerrno>

namespace xprtrdma::mr {
namespace {

/// `auto` starts with frwr. It never takes prereg, which lends the server more than it was asked.
const Strategy& first_choice(StrategyWanted wanted) noexcept {
    if (wanted == StrategyWanted::prereg) {
        return prereg();
    }
    return wanted == StrategyWanted::fmr ? fmr() : frwr();
}

}  // namespace

StrategyChoice::StrategyChoice(StrategyWanted wanted) noexcept
    : strategy_(&first_choice(wanted)), open_(wanted == StrategyWanted::automatic) {}

const Strategy& StrategyChoice::for_device(ProtectionDomain& device) {
    if (strategy_ == &frwr()) {
        Window window;
        if (device.allocate_window(window) == 0) {
            device.free_window(window);
        } else if (!fall_back()) {
            throw Error(EOPNOTSUPP,
                        "cannot use strategy frwr on %s: it gives no type 2 memory window; use "
                        "strategy=fmr",
                        device.name());
        }
    }
    return *strategy_;
}

bool StrategyChoice::fall_back() noexcept {
    if (!open_) {
        return false;
    }
    open_ = false;
    strategy_ = &fmr();
    return true;
}

}  // namespace xprtrdma::mr
