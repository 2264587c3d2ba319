#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "base/list.hpp"
#include "base/pages.hpp"
#include "mr/budget/quota.hpp"

namespace xprtrdma::mr {

class Domain;

/// A buffer for one receive, or for Sends. Its address and key are read once, when its slab is
/// made.
struct Block : Linked, Stacked {
    MutableBytes memory;
    std::uint32_t lkey = 0;
    /// Whether it lies outside its pool's first slab, and so is freed once its slab is idle.
    bool extra = false;

    // These two are for whoever holds the block.
    std::uint32_t length = 0;
    /// The number of the last request that sends from it.
    std::uint64_t request = 0;

    [[nodiscard]] MutableBytes message() const noexcept { return memory.first(length); }
};

/// Small equal blocks, grown a slab at a time, so that neither a deep queue nor a large inline
/// threshold needs one large allocation. Only release() frees the first slab.
class HeaderPool : Immovable {
public:
    static constexpr std::size_t slab_size = 128 * kib;

    /// Beyond its first slab, the pool grows only while that leaves room to pin `reserve` bytes
    /// more.
    HeaderPool(Domain& domain, std::size_t block_size, std::size_t first_slab_size = slab_size,
               std::size_t reserve = 0) noexcept
        : domain_(domain),
          block_size_(block_size),
          first_slab_size_(first_slab_size),
          reserve_(reserve) {}

    /// Whether the caller could wait for a block to come back, rather than have the pool grow.
    enum class Need : bool { can_wait, urgent };

    /// Makes sure that a block is free.
    Failure provide(Need need = Need::urgent) noexcept {
        return has_free() ? Failure() : grow(need);
    }
    /// Needs has_free(). Blocks of the first slab go first, so that the other slabs fall idle.
    Block& take() noexcept { return (first_free_.empty() ? extra_free_ : first_free_).pop(); }
    void give_back(Block& block) noexcept { (block.extra ? extra_free_ : first_free_).push(block); }

    [[nodiscard]] bool has_free() const noexcept {
        return has_free_in_first_slab() || !extra_free_.empty();
    }
    [[nodiscard]] bool has_free_in_first_slab() const noexcept { return !first_free_.empty(); }

    /// Frees each slab but the first whose blocks are all free. False if there was none.
    bool trim() noexcept;
    /// Frees every slab. No block may be in use. False if there was none.
    bool release() noexcept;
    /// Frees every slab if their blocks have another size. No block may be in use.
    void set_block_size(std::size_t size) noexcept {
        if (std::exchange(block_size_, size) != size) {
            release();
        }
    }
    /// Takes every block back, from a holder that is gone.
    void reset() noexcept;

private:
    struct Slab {
        Pages pages;
        Registration registration;
        std::vector<Block> blocks;
    };

    XPRTRDMA_SLOW_PATH Failure grow(Need need) noexcept;

    Domain& domain_;
    std::size_t block_size_;
    std::size_t first_slab_size_;
    std::size_t reserve_;
    std::vector<std::unique_ptr<Slab>> slabs_;
    Stack<Block> first_free_;
    Stack<Block> extra_free_;
};

}  // namespace xprtrdma::mr
