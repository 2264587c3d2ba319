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

    /// The device has failed with `frwr`. True if there is another strategy to connect
    /// with; otherwise `fault` is set.
    bool fall_back(const ProtectionDomain& device, const char* cause, Fault& fault) noexcept;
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
