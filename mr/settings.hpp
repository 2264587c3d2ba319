#pragma once

#include <cstdint>

#include "base/bytes.hpp"

namespace xprtrdma::mr {

enum class StrategyWanted : std::uint8_t { automatic, frwr, fmr, prereg, bounce };

/// The top of the range of maxpayload.
constexpr std::size_t largest_payload = 4 * mib;

/// What the options say to mr/.
struct Settings {
    StrategyWanted strategy = StrategyWanted::automatic;
    std::size_t max_payload = mib;
    std::size_t max_pinned = 256 * mib;
    /// Unregistered payloads up to this size are copied through the pool. At 10 GB/s a copy of
    /// 256 KiB takes 26 us, which is about the least that a registration costs on an adapter.
    /// `fmr` registers a pool buffer for each call too, so there a copy only adds to the cost.
    std::size_t frwr_copy = 256 * kib;
    std::size_t fmr_copy = 0;
    std::size_t prereg_copy = 256 * kib;
    /// Under `bounce`, registered ones are too.
    std::size_t bounce_copy = 256 * kib;
    bool remote_invalidation = true;
    /// Whether NFS calls may have up to largest_payload, where the server can carry that.
    bool payload_may_grow = false;

    /// The most that one key may have to cover.
    [[nodiscard]] std::size_t longest_loan() const noexcept {
        return payload_may_grow ? largest_payload : max_payload;
    }
};

}  // namespace xprtrdma::mr
