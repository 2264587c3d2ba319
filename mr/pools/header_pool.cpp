#include "mr/pools/header_pool.hpp"

#include <algorithm>
#include <utility>

#include "mr/pools/domain.hpp"

namespace xprtrdma::mr {
namespace {

/// A slab needs a block to fill while the device is still using another.
constexpr std::size_t min_slab_blocks = 2;

}  // namespace

Failure HeaderPool::grow(Need need) noexcept {
    const bool extra = !slabs_.empty();
    const std::size_t room = round_up(extra ? slab_size : first_slab_size_, page_size());
    const std::size_t count = std::max(room / block_size_, min_slab_blocks);
    const std::size_t size = count * block_size_;
    if (extra && need == Need::can_wait &&
        !domain_.quota().has_room(domain_.protection_domain(), size + reserve_)) {
        return {Failure::Cause::ring_limit, ENOMEM, size};
    }
    try {
        auto slab = std::make_unique<Slab>();
        slab->blocks.resize(count);
        slab->pages = Pages(size);
        MutableBytes memory = slab->pages.memory();
        // Blocks that the holder cannot wait for, such as receives for callbacks, may stay in use.
        const Charge charge = extra && need == Need::can_wait ? Charge::pool : Charge::standing;
        if (const Failure failure = domain_.pin(memory, Access::local_write | Access::ordered,
                                                charge, slab->registration)) {
            return failure;
        }
        Slab& kept = *slabs_.emplace_back(std::move(slab));
        for (Block& block : kept.blocks) {
            block.memory = memory.first(block_size_);
            block.lkey = kept.registration.region().lkey;
            block.extra = extra;
            memory = memory.subspan(block_size_);
            give_back(block);
        }
        return {};
    } catch (const std::bad_alloc&) {
        return {Failure::Cause::heap, ENOMEM, size};
    }
}

bool HeaderPool::trim() noexcept {
    if (extra_free_.empty()) {
        return false;
    }
    return std::erase_if(slabs_, [&](const std::unique_ptr<Slab>& slab) {
               const auto inside = [&](const Block& block) {
                   return overlap(block.memory, slab->pages.memory());
               };
               const bool idle = std::count_if(extra_free_.begin(), extra_free_.end(), inside) ==
                                 std::ssize(slab->blocks);
               if (idle) {
                   extra_free_.remove_if(inside);
               }
               return idle;
           }) > 0;
}

bool HeaderPool::release() noexcept {
    first_free_.clear();
    extra_free_.clear();
    return !std::exchange(slabs_, {}).empty();
}

void HeaderPool::reset() noexcept {
    first_free_.clear();
    extra_free_.clear();
    for (const std::unique_ptr<Slab>& slab : slabs_) {
        for (Block& block : slab->blocks) {
            give_back(block);
        }
    }
}

}  // namespace xprtrdma::mr
