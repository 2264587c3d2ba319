#include "xprt/receive_ring.hpp"

#include <algorithm>

namespace xprtrdma::xprt {

[[gnu::hot]] bool ReceiveRing::refill(std::size_t needed) noexcept {
    const std::size_t target = std::min(needed + batch, depth_);
    // Only need makes the pool grow; the rest of a batch comes from what is free.
    while (posted_.size() < target && (posted_.size() < needed || pool_.has_free())) {
        mr::Block* block = pool_.take();
        if (block == nullptr) {
            return false;
        }
        queue_pair_.receive({block->memory, block->lkey});
        posted_.push_back(*block);
        staged_ = true;
    }
    return true;
}

}  // namespace xprtrdma::xprt
