#pragma once

#include <atomic>

#include "base/fault.hpp"
#include "mr/strategy.hpp"

namespace xprtrdma::mr {

/// Which strategy a transport and its clones use. Capability flags can promise too much, so a
/// strategy counts as working only once a connection has mapped and unmapped with it. From then on
/// it never changes. Any thread may call any member.
class StrategyChoice {
public:
    explicit StrategyChoice(StrategyWanted wanted) noexcept
        : wanted_(wanted),
          trial_(wanted == StrategyWanted::automatic ? Trial::running : Trial::none) {}
    StrategyChoice(const StrategyChoice& other) noexcept
        : wanted_(other.wanted_), trial_(other.trial_.load()) {}
    StrategyChoice& operator=(const StrategyChoice&) = delete;
    ~StrategyChoice() = default;

    /// The strategy to connect with on this device. Throws Error if the device lacks it.
    const Strategy& for_device(ProtectionDomain& device);

    /// `frwr` has failed on a device. True if `bounce` takes its place.
    bool fall_back() noexcept { return decide(Trial::failed) == Trial::failed; }
    /// A connection has proven `strategy`. False if a clone has fallen back from that meanwhile.
    bool settle(const Strategy& strategy) noexcept {
        decide(Trial::passed);
        return &current() == &strategy;
    }

    [[nodiscard]] const Strategy& current() const noexcept;

private:
    /// The state of the test of `frwr`. Only `auto` runs that test.
    enum class Trial : std::uint8_t { none, running, passed, failed };

    /// Ends the trial if it is running, and returns the result that stands.
    Trial decide(Trial verdict) noexcept;

    StrategyWanted wanted_;
    std::atomic<Trial> trial_;
};

}  // namespace xprtrdma::mr
