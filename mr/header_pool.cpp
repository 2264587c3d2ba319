#include "mr/header_pool.hpp"

#include <algorithm>

#include "mr/domain.hpp"

namespace xprtrdma::mr {
namespace {

constexpr std::size_t slab_size = 128 * kib;
/// One in use and one to go on with.
constexpr std::size_t min_slab_blocks = 2;

}  // namespace

bool HeaderPool::grow() noexcept {
    try {
        const std::size_t count = std::max(slab_size / block_size_, min_slab_blocks);
        auto slab = std::make_unique<Slab>();
        slab->blocks.resize(count);
        slab->pages = Pages(count * block_size_);
        MutableBytes memory = slab->pages.memory();
        if (!domain_.pin(memory, Access::local_write, Charge::library, slab->registration)) {
            return false;
        }
        Slab& kept = *slabs_.emplace_back(std::move(slab));
        for (Block& block : kept.blocks) {
            block.memory = memory.first(block_size_);
            block.lkey = kept.registration.region().lkey;
            memory = memory.subspan(block_size_);
            free_.push(block);
        }
        return true;
    } catch (...) {
        domain_.fault().capture();
        return false;
    }
}

}  // namespace xprtrdma::mr
