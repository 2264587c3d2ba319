#include "xprt/requester/retry_policy.hpp"

#include <algorithm>

namespace xprtrdma::xprt {
namespace {

using namespace std::chrono_literals;

/// Where the kernel's linear back-off stops too; see nfs(5).
constexpr Duration longest_reply_timeout = 600s;

constexpr Duration first_rest = 100ms;

constexpr Duration first_delay = 10ms;
/// Short enough that calls resume within a second of the server's return.
constexpr Duration longest_urgent_delay = 700ms;
constexpr Duration longest_delay = 2s;

}  // namespace

Duration RetryPolicy::reply_timeout(const History& history) const noexcept {
    if (history.timeouts == 0 || !hard_ || timeo_ >= longest_reply_timeout) {
        return timeo_;
    }
    // It grows, so that an operation that is merely slow completes in the end.
    return std::min(timeo_ * (history.timeouts + 1), longest_reply_timeout);
}

Duration RetryPolicy::rest(std::size_t breaks, bool other_calls) noexcept {
    if (!other_calls) {
        return Duration::zero();
    }
    return std::min(first_rest * (1U << std::min<std::size_t>(breaks - 1, 10)), longest_rest);
}

bool RetryPolicy::should_reclaim_credits(const Load& load, bool calls_waiting) noexcept {
    if (load.overdue_abandoned == 0) {
        return false;
    }
    return load.awaited == 0 ||
           (calls_waiting && load.all_resendable && load.overdue_abandoned >= load.awaited);
}

RetryPolicy::Verdict RetryPolicy::after_disconnect(Resend resend, const History& history,
                                                   bool timed_out, Time now) noexcept {
    if (resend == Resend::nobody) {
        return timed_out ? Verdict::time_out : Verdict::not_resendable;
    }
    if (now >= history.deadline) {
        return Verdict::time_out;
    }
    return resend == Resend::upper ? Verdict::hand_back : Verdict::resend;
}

RetryPolicy::Verdict RetryPolicy::after_refused_segments(Resend resend) noexcept {
    // ERR_CHUNK can also mean that the call ran, and that its reply was too long.
    if (resend == Resend::nobody) {
        return Verdict::not_resendable;
    }
    return resend == Resend::upper ? Verdict::hand_back : Verdict::resend;
}

Duration RetryPolicy::reconnect_delay(std::uint32_t failures, bool urgent) noexcept {
    if (failures == 0) {
        return Duration::zero();
    }
    const Duration doubling = first_delay * (1U << std::min(failures - 1, 10U));
    return std::min(doubling, urgent ? longest_urgent_delay : longest_delay);
}

}  // namespace xprtrdma::xprt
