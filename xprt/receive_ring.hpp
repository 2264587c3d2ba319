#pragma once

#include "base/counters.hpp"
#include "mr/pools/header_pool.hpp"
#include "xprt/queue_pair.hpp"

namespace xprtrdma::xprt {

/// The receive queue of one connection. Its buffers are registered once and go round.
///
/// A posted receive cannot be taken back. So only blocks of the pool's first slab are posted beyond
/// need, and all others are free again by the time that every message has come.
class ReceiveRing : Immovable {
public:
    /// Receives are posted up to this many beyond need, so that most messages post none.
    static constexpr std::uint32_t batch = 16;

    ReceiveRing(QueuePair& queue_pair, const QueueSizes& sizes, mr::HeaderPool& pool,
                Counters& counters) noexcept
        : queue_pair_(queue_pair), counters_(counters), pool_(pool), depth_(sizes.receive) {}

    /// Makes sure that `needed` receives, at most the queue's size, are posted by the next flush.
    mr::Failure ensure(std::size_t needed,
                       mr::HeaderPool::Need need = mr::HeaderPool::Need::urgent) noexcept {
        return posted_.size() >= needed ? mr::Failure() : refill(needed, need);
    }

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
        if (!staged_) {
            return false;
        }
        staged_ = false;
        ++counters_.receive_posts;
        return true;
    }

private:
    mr::Failure refill(std::size_t needed, mr::HeaderPool::Need need) noexcept;
    void post(mr::Block& block) noexcept;

    QueuePair& queue_pair_;
    Counters& counters_;
    mr::HeaderPool& pool_;
    List<mr::Block> posted_;
    std::size_t depth_;
    bool staged_ = false;
};

}  // namespace xprtrdma::xprt
