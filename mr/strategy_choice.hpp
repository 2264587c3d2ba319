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
    explicit StrategyChoice(StrategyWanted wanted) noexcept;
    StrategyChoice(const StrategyChoice& other) noexcept : state_(other.state_.load()) {}
    StrategyChoice& operator=(const StrategyChoice&) = delete;
    ~StrategyChoice() = default;

    /// The strategy to connect with on this device. Throws Error if the device lacks it.
    const Strategy& for_device(ProtectionDomain& device);

    /// `frwr` has failed on a device. True if `fmr` takes its place.
    bool fall_back() noexcept { return decide(State::fallen_back) == State::fallen_back; }
    /// A connection has proven `strategy`. False if a clone has fallen back from that meanwhile.
    bool settle(const Strategy& strategy) noexcept {
        decide(State::frwr);
        return &current() == &strategy;
    }

    [[nodiscard]] const Strategy& current() const noexcept;

private:
    enum class State : std::uint8_t { trying_frwr, frwr, fallen_back, fmr, prereg };

    /// Ends the trial, if `auto` is still making it. Returns the state that stands.
    State decide(State verdict) noexcept;

    std::atomic<State> state_;
};

}  // namespace xprtrdma::mr
