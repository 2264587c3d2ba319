#pragma once

#include <algorithm>

#include "base/timer.hpp"

namespace xprtrdma::publish {

/// How often a transport may write a snapshot: a token bucket. The burst lets a short or slow job
/// show every change at once, and the interval bounds what a busy one pays.
class WriteBudget {
public:
    static constexpr int burst = 64;
    /// A snapshot that waits for the timer takes about ten system calls.
    static constexpr Duration interval = std::chrono::milliseconds(500);

    /// When the next snapshot may be written.
    [[nodiscard]] Time next_write() const noexcept { return full_at_ - (burst - 1) * interval; }
    void spend(Time now) noexcept { full_at_ = std::max(full_at_, now) + interval; }

private:
    /// When the token bucket will be full again.
    Time full_at_;
};

}  // namespace xprtrdma::publish
