#pragma once

#include <array>
#include <memory>

#include "base/list.hpp"
#include "base/pages.hpp"
#include "mr/budget/quota.hpp"

namespace xprtrdma::mr {

class BufferPool;
class Domain;

/// Memory for one payload or long message.
class Buffer : public Linked {
public:
    [[nodiscard]] MutableBytes memory() const noexcept { return memory_; }
    /// It covers the whole slab.
    [[nodiscard]] const Region& region() const noexcept { return region_; }

private:
    friend class BufferPool;
    struct Slab;

    Buffer(BufferPool& pool, std::size_t size_class, std::shared_ptr<Slab> slab,
           MutableBytes memory) noexcept;

    BufferPool& pool_;
    std::size_t size_class_;
    MutableBytes memory_;
    Region region_;
    std::shared_ptr<Slab> slab_;
};

/// Buffers in sizes that double. Each is registered once and stays so between uses.
///
/// The kernel charges each region for whole pages, even those that another region has pinned. So
/// where a page can hold several buffers, they are made and freed together, and share one region.
/// Such a run of buffers is a slab. With 4 KiB pages, every slab is one buffer.
class BufferPool : Immovable {
public:
    struct GiveBack {
        void operator()(Buffer* buffer) const noexcept {
            buffer->pool_.free_[buffer->size_class_].push_front(*buffer);
        }
    };
    /// Returns the buffer to the pool, which must outlive it.
    using Lease = std::unique_ptr<Buffer, GiveBack>;

    explicit BufferPool(Domain& domain) noexcept : domain_(domain) {}
    ~BufferPool() { trim(); }

    /// Takes at least `size` bytes, which hold zeros or what this domain's peer last sent or was
    /// sent.
    Failure take(std::size_t size, Lease& into) noexcept;

    /// Frees the slabs that have no buffer in use, except that `keep_small` leaves one free buffer
    /// of the smallest size. False if there were none to free.
    XPRTRDMA_SLOW_PATH bool trim(bool keep_small = false) noexcept;

    /// Whether pages are so large that any buffers share a region.
    static bool shares_regions() noexcept;

private:
    XPRTRDMA_SLOW_PATH Failure grow(std::size_t size_class, Lease& into) noexcept;

    Domain& domain_;
    std::array<List<Buffer>, 20> free_;
};

}  // namespace xprtrdma::mr
