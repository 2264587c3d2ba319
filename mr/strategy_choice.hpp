#pragma once

#include "base/fault.hpp"
#include "mr/strategy.hpp"

namespace xprtrdma::mr {

/// Which strategy a transport uses. Capability flags mislead, so a strategy counts as working only
/// once a connection has mapped and unmapped with it. From then on it never changes.
class StrategyChoice {
public:
    explicit StrategyChoice(StrategyWanted wanted) noexcept
        : strategy_(wanted == StrategyWanted::fmr ? &fmr() : &frwr()),
          open_(wanted == StrategyWanted::automatic) {}

    /// The strategy to connect with on this device. Throws Error if the device lacks it.
    const Strategy& for_device(ProtectionDomain& device);

    /// The trial failed on this device. True if there is another strategy to connect with;
    /// otherwise `fault` is set.
    bool retreat(const ProtectionDomain& device, const char* cause, Fault& fault) noexcept;
    void settle() noexcept { open_ = false; }

    [[nodiscard]] const Strategy& current() const noexcept { return *strategy_; }

private:
    const Strategy* strategy_;
    bool open_;
};

}  // namespace xprtrdma::mr
