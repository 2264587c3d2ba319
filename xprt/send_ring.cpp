#include "xprt/send_ring.hpp"

namespace xprtrdma::xprt {
namespace {

/// A completion can cost a wake-up, so up to this many held blocks share one.
constexpr std::uint32_t blocks_per_signal = 24;

}  // namespace

void SendRing::send(mr::Block& block, std::size_t length,
                    std::optional<std::uint32_t> invalidate) noexcept {
    const bool inline_data = length <= inline_data_;
    queue_pair_.send({{block.memory.first(length), block.lkey}, invalidate, inline_data});
    ++staged_;
    if (inline_data) {
        ++counters_.inline_sends;
        copied_.push(block);
    } else {
        block.request = staged_;
        sent_.push_back(block);
        ++unsignalled_blocks_;
        holds_unsignalled_extra_ = holds_unsignalled_extra_ || block.extra;
    }
    // Unsignalled requests keep their slots and blocks until a later completion, so one must be on
    // its way whenever either runs out, and should be well before.
    if (unsignalled_blocks_ >= blocks_per_signal || staged_ - signalled_ >= depth_ / 4 ||
        !has_room() || (!pool_.has_free() && unsignalled_blocks_ > 0)) {
        ++counters_.signalled_sends;
        signal();
    }
}

std::uint64_t SendRing::signal() noexcept {
    if (std::exchange(signalled_, staged_) != staged_) {
        queue_pair_.signal(staged_);
        unsignalled_blocks_ = 0;
        holds_unsignalled_extra_ = false;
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
