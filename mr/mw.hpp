#pragma once

#include <memory>

#include "base/list.hpp"
#include "mr/registration.hpp"

namespace xprtrdma::mr {

/// One key's worth of lent memory: a run of pages with no hole. It becomes one segment on the wire.
class Mw : public Linked, Immovable {
public:
    /// Throws std::bad_alloc.
    explicit Mw(std::size_t max_payload);

    /// Records the pages of as much of `memory` as continues this run and fits, and returns how
    /// many bytes that is: 0 at a hole.
    std::size_t append(Bytes memory) noexcept;
    void clear() noexcept { length_ = pages_ = 0; }

    /// One I/O virtual address per page: user space sees no physical ones.
    [[nodiscard]] std::span<const std::uint64_t> physaddrs() const noexcept {
        return {physaddrs_.get(), pages_};
    }
    [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }
    /// What the strategies map, derived from physaddrs, the first offset and the length alone.
    [[nodiscard]] MutableBytes memory() const noexcept {
        return {pointer_to(physaddrs_[0] + first_offset_), length_};
    }

    /// What the peer may do.
    Access access = Access::none;
    /// Valid once mapped.
    std::uint32_t key = 0;
    /// Whether the key has been handed to the device and nothing has begun to revoke it.
    bool live = false;
    /// The standing region that holds the memory, or null.
    const Region* backing = nullptr;
    /// A region made for this call alone.
    Registration registration;
    Window window;

private:
    std::size_t page_size_;
    std::size_t capacity_;
    /// On the heap, so that no stack frame grows with the payload.
    std::unique_ptr<std::uint64_t[]> physaddrs_;
    std::size_t pages_ = 0;
    std::size_t first_offset_ = 0;
    std::size_t length_ = 0;
};

}  // namespace xprtrdma::mr
