#include "xprt/send_ring.hpp"

namespace xprtrdma::xprt {
namespace {

/// A completion can cost a wake-up. This many Sends share one, and still fit in one slab.
constexpr std::uint32_t sends_per_signal = 24;

}  // namespace

void SendRing::send(mr::Block& block, std::size_t length,
                    std::optional<std::uint32_t> invalidate) noexcept {
    const bool inline_data = length <= inline_data_;
    queue_pair_.send({{block.memory.first(length), block.lkey}, invalidate, inline_data});
    counters_.inline_sends += inline_data ? 1 : 0;
    block.request = ++staged_;
    sent_.push_back(block);

    // Unsignalled requests keep their slots and blocks until a later completion, so one must be on
    // its way whenever either runs out.
    if (++unsignalled_sends_ >= sends_per_signal || !has_room() || !pool_.has_free()) {
        ++counters_.signalled_sends;
        signal();
    }
}

std::uint64_t SendRing::signal() noexcept {
    if (std::exchange(signalled_, staged_) != staged_) {
        queue_pair_.signal(staged_);
        unsignalled_sends_ = 0;
    }
    return staged_;
}

void SendRing::retire(std::uint64_t number) noexcept {
    retired_ = number;
    while (!sent_.empty() && retired(sent_.front().request)) {
        pool_.give_back(sent_.pop_front());
    }
}

}  // namespace xprtrdma::xprt
