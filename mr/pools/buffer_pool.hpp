#pragma once

#include <array>
#include <memory>

#include "base/list.hpp"
#include "base/pages.hpp"
#include "mr/budget/quota.hpp"

namespace xprtrdma::mr {

class BufferPool;
class Domain;

/// Page-aligned memory for one payload or long message.
class Buffer : public Linked {
public:
    [[nodiscard]] MutableBytes memory() const noexcept { return pages_.memory(); }
    [[nodiscard]] const Region& region() const noexcept { return registration_.region(); }

private:
    friend class BufferPool;
    Buffer(BufferPool& pool, std::size_t size_class, std::size_t size)
        : pool_(pool), size_class_(size_class), pages_(size) {}

    BufferPool& pool_;
    std::size_t size_class_;
    Pages pages_;
    Registration registration_;
};

/// Buffers in sizes that double. Each is registered once and stays so between uses.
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

    /// Frees the buffers that are not in use, except for `keep` of the smallest size. False if
    /// there were none to free.
    XPRTRDMA_SLOW_PATH bool trim(std::size_t keep = 0) noexcept;

private:
    XPRTRDMA_SLOW_PATH Failure grow(std::size_t size_class, Lease& into) noexcept;

    Domain& domain_;
    std::array<List<Buffer>, 20> free_;
};

}  // namespace xprtrdma::mr
