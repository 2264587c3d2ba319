#pragma once

#include "base/counters.hpp"
#include "mr/pools/header_pool.hpp"
#include "xprt/queue_pair.hpp"

namespace xprtrdma::xprt {

/// The send queue of one connection: its room, its buffers, and which requests are signalled.
///
/// Requests are numbered from 1 and complete in order, so one completion retires all before it.
/// A Send reads only a block of this ring, and never a call's own memory. The ring holds that block
/// until the Send is retired, even if the Send is inline. So a call can end as soon as its reply
/// has come, even if the completion of its Send has not.
///
/// Short Sends share a block, one after another. A few blocks thus last for many Sends, and few of
/// those have to be signalled.
class SendRing final : public mr::WindowQueue {
public:
    /// `reserve` is the most requests that the owner stages between two calls of send() or
    /// signal(), that Send included. It must not exceed `sizes.send`.
    SendRing(QueuePair& queue_pair, const QueueSizes& sizes, std::uint32_t reserve,
             mr::HeaderPool& pool, Counters& counters) noexcept
        : queue_pair_(queue_pair),
          counters_(counters),
          pool_(pool),
          depth_(sizes.send),
          inline_data_(sizes.inline_data),
          reserve_(reserve) {}

    /// Whether `reserve` more requests fit. If not, a completion is on its way.
    [[nodiscard]] bool has_room() const noexcept { return staged_ - retired_ + reserve_ <= depth_; }
    /// Makes sure that space() can give `length` bytes, which are at most a block. If it fails, a
    /// block is in use and will come back.
    mr::Failure provide(std::size_t length,
                        mr::HeaderPool::Need need = mr::HeaderPool::Need::urgent) noexcept {
        return length <= unused_.size() ? mr::Failure() : pool_.provide(need);
    }
    /// At least `length` bytes to build the next Send in. Needs provide().
    MutableBytes space(std::size_t length) noexcept {
        if (length > unused_.size()) {
            open_block();
        }
        return unused_;
    }
    /// Stages the first `length` bytes of that space.
    void send(std::size_t length, std::optional<std::uint32_t> invalidate = std::nullopt) noexcept;

    void bind(const mr::Bind& bind) noexcept override {
        queue_pair_.bind(bind);
        ++staged_;
    }
    void invalidate(std::uint32_t key) noexcept override {
        queue_pair_.invalidate(key);
        ++staged_;
    }
    void write(const Local& source, const Remote& sink) noexcept {
        queue_pair_.write(source, sink);
        ++staged_;
    }
    void write_from(const std::byte* original, const Local& source, const Remote& sink) noexcept {
        queue_pair_.write_from(original, source, sink);
        ++staged_;
    }
    void read(const Local& sink, const Remote& source) noexcept {
        queue_pair_.read(sink, source);
        ++staged_;
    }

    /// The number of the request just staged.
    [[nodiscard]] std::uint64_t staged() const noexcept { return staged_; }
    /// Asks for a completion of the request just staged, and returns its number.
    std::uint64_t signal() noexcept;
    [[nodiscard]] bool retired(std::uint64_t number) const noexcept { return number <= retired_; }
    /// Takes the id of a send-queue completion.
    void retire(std::uint64_t number) noexcept;

    /// Whether anything was staged since the last call, which the owner must now flush.
    bool take_staged() noexcept {
        if (std::exchange(posted_, staged_) == staged_) {
            return false;
        }
        ++counters_.send_posts;
        // There may be no later Send to ask for a completion, so this one does. Otherwise an extra
        // slab could never be freed, or the pool could run out of blocks with none on its way back.
        if (holds_unsignalled_extra_ ||
            (unsignalled_blocks_ > 0 && !pool_.has_free_in_first_slab())) {
            ++counters_.signalled_sends;
            signal();
        }
        return true;
    }

private:
    void open_block() noexcept;
    void close_block() noexcept;

    QueuePair& queue_pair_;
    Counters& counters_;
    mr::HeaderPool& pool_;
    /// The block that Sends are being built in, if any, and what is left of it.
    mr::Block* open_ = nullptr;
    MutableBytes unused_;
    /// The blocks before that one, oldest first.
    List<mr::Block> sent_;
    std::uint32_t depth_;
    std::uint32_t inline_data_;
    std::uint32_t reserve_;
    /// How many of `sent_` no completion has been asked for.
    std::uint32_t unsignalled_blocks_ = 0;
    /// Whether one of those lies outside the pool's first slab.
    bool holds_unsignalled_extra_ = false;
    std::uint64_t staged_ = 0;
    std::uint64_t posted_ = 0;
    std::uint64_t signalled_ = 0;
    std::uint64_t retired_ = 0;
};

}  // namespace xprtrdma::xprt
