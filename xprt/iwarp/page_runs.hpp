#pragma once

#include <algorithm>

#include "base/inlining.hpp"
#include "base/pages.hpp"
#include "mr/protection_domain.hpp"

namespace xprtrdma::xprt::iwarp {

/// Walks through part of a page list, a run of adjacent pages at a time.
class PageRuns {
public:
    PageRuns() = default;
    /// `offset` counts from the list's first byte. The list's array outlives the walk.
    PageRuns(const mr::PageList& pages, std::size_t offset, std::size_t length) noexcept
        : page_(&pages.physaddrs[(pages.offset + offset) / page_size()]),
          offset_((pages.offset + offset) % page_size()),
          left_(length) {}

    [[nodiscard]] bool empty() const noexcept { return left_ == 0; }

    /// Empty at the end.
    MutableBytes next() noexcept { return empty() ? MutableBytes() : take_run(); }

private:
    XPRTRDMA_SIDE_PATH MutableBytes take_run() noexcept {
        const std::size_t step = page_size();
        std::byte* const start = pointer_to(*page_++ + offset_);
        std::size_t length = step - std::exchange(offset_, 0);
        for (; length < left_ && *page_ == page_[-1] + step; ++page_) {
            length += step;
        }
        length = std::min(length, left_);
        left_ -= length;
        return {start, length};
    }

    const std::uint64_t* page_ = nullptr;
    std::size_t offset_ = 0;
    std::size_t left_ = 0;
};

}  // namespace xprtrdma::xprt::iwarp
