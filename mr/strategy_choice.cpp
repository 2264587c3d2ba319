#include "mr/strategy_choice.hpp"

#include <cerrno>

namespace xprtrdma::mr {

// `auto` starts with frwr. It never takes prereg, which opens the application's memory.
const Strategy& StrategyChoice::current() const noexcept {
    switch (wanted_) {
    case StrategyWanted::fmr:
        return fmr();
    case StrategyWanted::prereg:
        return prereg();
    case StrategyWanted::bounce:
        return bounce();
    case StrategyWanted::automatic:
    case StrategyWanted::frwr:
        break;
    }
    return trial_ == Trial::failed ? bounce() : frwr();
}

const Strategy& StrategyChoice::for_device(ProtectionDomain& device) {
    if (&current() == &frwr()) {
        Window window;
        const int code = device.allocate_window(window);
        if (code == 0) {
            device.free_window(window);
        } else if (code == ENOMEM) {
            // A shortage of memory may be temporary, but falling back to `bounce` would be
            // permanent.
            throw Error(code,
                        "cannot allocate a memory window on %s: out of memory; if that lasts, use "
                        "strategy=fmr",
                        device.name());
        } else if (!fall_back()) {
            throw Error(EOPNOTSUPP,
                        "cannot use strategy frwr on %s: it gives no type 2 memory window; use "
                        "strategy=fmr",
                        device.name());
        }
    }
    return current();
}

StrategyChoice::Trial StrategyChoice::decide(Trial verdict) noexcept {
    Trial trial = Trial::running;
    return trial_.compare_exchange_strong(trial, verdict) ? verdict : trial;
}

}  // namespace xprtrdma::mr
