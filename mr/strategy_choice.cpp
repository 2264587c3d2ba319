#include "mr/strategy_choice.hpp"

#include <cerrno>

namespace xprtrdma::mr {

// `auto` starts with frwr. It never takes prereg, which lends the server more than it was asked.
StrategyChoice::StrategyChoice(StrategyWanted wanted) noexcept
    : state_(wanted == StrategyWanted::frwr     ? State::frwr
             : wanted == StrategyWanted::fmr    ? State::fmr
             : wanted == StrategyWanted::prereg ? State::prereg
                                                : State::trying_frwr) {}

const Strategy& StrategyChoice::current() const noexcept {
    const State state = state_;
    if (state == State::prereg) {
        return prereg();
    }
    return state == State::fmr || state == State::fallen_back ? fmr() : frwr();
}

const Strategy& StrategyChoice::for_device(ProtectionDomain& device) {
    if (&current() == &frwr()) {
        Window window;
        const int code = device.allocate_window(window);
        if (code == 0) {
            device.free_window(window);
        } else if (code == ENOMEM) {
            // That may pass, and a fallback would last.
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

StrategyChoice::State StrategyChoice::decide(State verdict) noexcept {
    State state = state_;
    return state == State::trying_frwr && state_.compare_exchange_strong(state, verdict) ? verdict
                                                                                         : state;
}

}  // namespace xprtrdma::mr
