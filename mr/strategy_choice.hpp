#pragma once

#include "base/fault.hpp"
#include "mr/strategy.hpp"

namespace xprtrdma::mr {

/// Which strategy a transport uses. Capability flags can promise too much, so a strategy counts as
/// working only once a connection has mapped and unmapped with it. From then on it never changes.
class StrategyChoice {
public:
    explicit StrategyChoice(StrategyWanted wanted) noexcept;

    /// The strategy to connect with on this device. Throws Error if the device lacks it.
    const Strategy& for_device(ProtectionDomain& device);

    /// `frwr` has failed on a device. True if `fmr` now takes its place.
    bool fall_back() noexcept;
    /// Once it is settled nothing writes to this object, so threads may share it.
    void settle() noexcept {
        if (open_) {
            open_ = false;
        }
    }

    [[nodiscard]] const Strategy& current() const noexcept { return *strategy_; }

private:
    const Strategy* strategy_;
    /// Whether `auto` may still fall back.
    bool open_;
};

}  // namespace xprtrdma::mr
