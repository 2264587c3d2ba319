#pragma once

#include <memory>
#include <vector>

#include "base/list.hpp"
#include "base/pages.hpp"
#include "mr/registration.hpp"

namespace xprtrdma::mr {

/// A buffer for one Send or one receive. Its address and key are read once, when its slab is made.
struct Block : Linked {
    MutableBytes memory;
    std::uint32_t lkey = 0;
    /// For its holder: the length of the message in it, and the number of the request that sends
    /// it.
    std::uint32_t length = 0;
    std::uint64_t request = 0;

    [[nodiscard]] MutableBytes message() const noexcept { return memory.first(length); }
};

/// Small equal blocks, grown a slab at a time, so that neither a deep queue nor a large inline
/// threshold needs one large allocation, and an idle connection pins one slab.
class HeaderPool : Immovable {
public:
    HeaderPool(Domain& domain, std::size_t block_size) noexcept
        : domain_(domain), block_size_(block_size) {}

    /// Null on failure, with the domain's fault set.
    Block* take() noexcept { return !free_.empty() || grow() ? &free_.pop() : nullptr; }
    void give_back(Block& block) noexcept { free_.push(block); }

    /// Whether take() can do without growing.
    [[nodiscard]] bool has_free() const noexcept { return !free_.empty(); }
    /// Adds a slab. False on failure, with the domain's fault set.
    [[gnu::cold]] bool grow() noexcept;

private:
    struct Slab {
        Pages pages;
        Registration registration;
        std::vector<Block> blocks;
    };

    Domain& domain_;
    std::size_t block_size_;
    std::vector<std::unique_ptr<Slab>> slabs_;
    Stack<Block> free_;
};

}  // namespace xprtrdma::mr
