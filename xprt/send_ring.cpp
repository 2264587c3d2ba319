#include "xprt/send_ring.hpp"

namespace xprtrdma::xprt {
namespace {

/// A completion can cost a wake-up, so up to this many held blocks share one.
constexpr std::uint32_t blocks_per_signal = 24;

}  // namespace

void SendRing::send(std::size_t length, std::optional<std::uint32_t> invalidate) noexcept {
    const bool inline_data = length <= inline_data_;
    queue_pair_.send({{unused_.first(length), open_->lkey}, invalidate, inline_data});
    counters_.inline_sends += inline_data ? 1 : 0;
    open_->request = ++staged_;
    // No Send shares a cache line with one that the device is reading.
    unused_ = unused_.subspan(round_up(length, cache_line));
    // If it stayed open, its slab could not be freed.
    if (open_->extra) {
        close_block();
    }
    // Unsignalled requests keep their slots and blocks until a later completion, so one must be on
    // its way whenever either runs out, and should be well before.
    if (unsignalled_blocks_ >= blocks_per_signal || staged_ - signalled_ >= depth_ / 2 ||
        !has_room() || (!pool_.has_free() && unsignalled_blocks_ > 0)) {
        ++counters_.signalled_sends;
        signal();
    }
}

XPRTRDMA_SIDE_PATH void SendRing::open_block() noexcept {
    if (open_ != nullptr) {
        close_block();
    }
    open_ = &pool_.take();
    unused_ = open_->memory;
}

XPRTRDMA_SIDE_PATH void SendRing::close_block() noexcept {
    mr::Block& block = *std::exchange(open_, nullptr);
    unused_ = {};
    if (retired(block.request)) {
        return pool_.give_back(block);
    }
    sent_.push_back(block);
    if (block.request > signalled_) {
        ++unsignalled_blocks_;
        holds_unsignalled_extra_ = holds_unsignalled_extra_ || block.extra;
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
