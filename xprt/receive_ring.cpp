#include "xprt/receive_ring.hpp"

#include <algorithm>

namespace xprtrdma::xprt {

mr::Failure ReceiveRing::refill(std::size_t needed, mr::HeaderPool::Need need) noexcept {
    while (posted_.size() < std::min(needed, depth_)) {
        if (const mr::Failure failure = pool_.provide(need)) {
            return failure;
        }
        post(pool_.take());
    }
    while (posted_.size() < std::min(needed + batch, depth_) && pool_.has_free_in_first_slab()) {
        post(pool_.take());
    }
    return {};
}

void ReceiveRing::post(mr::Block& block) noexcept {
    queue_pair_.receive({block.memory, block.lkey});
    posted_.push_back(block);
    staged_ = true;
}

}  // namespace xprtrdma::xprt
