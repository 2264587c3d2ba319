#include "xprt/requester/memory_wait.hpp"

namespace xprtrdma::xprt {
namespace {

using namespace std::chrono_literals;

/// This also covers a device that is being removed, which fails in any way at all before its
/// connections hear of it.
constexpr Duration last_chance = 1s;
constexpr Duration retry_interval = 20ms;
/// Other transports are held up until the one whose turn it is has tried again.
constexpr Duration retry_interval_when_next = 2ms;

}  // namespace

Time MemoryWait::next_try(const mr::Failure& failure, Time now) noexcept {
    if (hard_ && failure.is_exhaustion()) {
        return now + retry_interval;
    }
    using Prospect = mr::TransportMemory::Prospect;
    const Prospect prospect = memory_.ask_others(failure);
    if (prospect != Prospect::none || give_up_at_ == never) {
        give_up_at_ = now + last_chance;
    }
    if (prospect == Prospect::next_in_line) {
        claim_ends_ = std::min(claim_ends_, now + timeo_);
    }
    if (now >= std::min(give_up_at_, claim_ends_)) {
        return never;
    }
    return now + (prospect == Prospect::next_in_line ? retry_interval_when_next : retry_interval);
}

}  // namespace xprtrdma::xprt
