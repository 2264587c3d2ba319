#pragma once

#include "base/counters.hpp"
#include "mr/header_pool.hpp"
#include "xprt/queue_pair.hpp"

namespace xprtrdma::xprt {

/// The receive queue of one connection. Its buffers are registered once and go round.
class ReceiveRing : Immovable {
public:
    /// Receives are posted this many beyond need, so that most messages post none.
    static constexpr std::uint32_t batch = 16;

    ReceiveRing(QueuePair& queue_pair, const QueueSizes& sizes, mr::Domain& domain,
                std::size_t block_size, Counters& counters) noexcept
        : queue_pair_(queue_pair),
          counters_(counters),
          pool_(domain, block_size),
          depth_(sizes.receive) {}

    /// Makes sure that `needed` receives, at most the queue's size, are posted by the next flush.
    /// False sets the domain's fault.
    bool ensure(std::size_t needed) noexcept { return posted_.size() >= needed || refill(needed); }

    /// The buffer that a receive completion filled. The caller gives it back.
    mr::Block& filled(const Completion& completion) noexcept {
        mr::Block& block = posted_.pop_front();
        block.length = completion.length;
        return block;
    }
    void give_back(mr::Block& block) noexcept { pool_.give_back(block); }

    [[nodiscard]] std::size_t posted() const noexcept { return posted_.size(); }

    /// Whether anything was staged since the last call, which the owner must now flush.
    bool take_staged() noexcept {
        if (!staged_) [[likely]] {
            return false;
        }
        staged_ = false;
        ++counters_.receive_posts;
        return true;
    }

private:
    bool refill(std::size_t needed) noexcept;

    QueuePair& queue_pair_;
    Counters& counters_;
    mr::HeaderPool pool_;
    List<mr::Block> posted_;
    std::size_t depth_;
    bool staged_ = false;
};

}  // namespace xprtrdma::xprt
