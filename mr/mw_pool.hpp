#pragma once

#include <vector>

#include "mr/mw.hpp"
#include "mr/pools/domain.hpp"
#include "mr/strategy.hpp"

namespace xprtrdma::mr {

/// The MWs of one connection.
class MwPool : Immovable {
public:
    /// Also the least number of other MWs that are used before one is used again.
    static constexpr std::size_t batch = 32;

    MwPool(Domain& domain, const Strategy& strategy, std::size_t max_payload,
           Counters& counters) noexcept
        : domain_(domain), strategy_(strategy), max_payload_(max_payload), counters_(counters) {}
    ~MwPool() { free_windows(); }

    /// Makes sure that an MW is free.
    Failure provide() noexcept { return free_.empty() ? grow() : Failure(); }
    /// The one that has been idle longest, since a key repeats after 256 binds. Needs provide().
    Mw& take() noexcept { return free_.pop_front(); }
    void give_back(Mw& mw) noexcept { free_.push_back(mw); }

    /// Revokes every window, bound or not, without needing the queue pair. No map may follow.
    void free_windows() noexcept { free_windows(0); }

private:
    /// Adds a whole batch, or nothing.
    XPRTRDMA_SLOW_PATH Failure grow() noexcept;
    void free_windows(std::size_t first) noexcept;

    Domain& domain_;
    const Strategy& strategy_;
    std::size_t max_payload_;
    Counters& counters_;
    std::vector<std::unique_ptr<Mw>> all_;
    List<Mw> free_;
};

}  // namespace xprtrdma::mr
