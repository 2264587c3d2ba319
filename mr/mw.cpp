#include "mr/mw.hpp"

#include <algorithm>

#include "base/pages.hpp"

namespace xprtrdma::mr {

// A payload that starts inside a page reaches into one page more.
Mw::Mw(std::size_t max_payload)
    : page_size_(page_size()),
      capacity_(round_up(max_payload, page_size_) / page_size_ + 1),
      physaddrs_(std::make_unique<std::uint64_t[]>(capacity_)) {}

std::size_t Mw::append(Bytes memory) noexcept {
    const std::uint64_t start = address_of(memory.data());
    const std::uint64_t step = page_size_;
    if (length_ == 0) {
        first_offset_ = start & (step - 1);
    } else if (start != physaddrs_[0] + first_offset_ + length_) {
        return 0;
    }
    const std::size_t used = first_offset_ + length_;
    const std::size_t taken = std::min(memory.size(), capacity_ * step - used);
    const std::size_t pages = (used + taken + step - 1) / step;

    std::uint64_t page = start - used + pages_ * step;
    for (std::uint64_t& entry : std::span(physaddrs_.get() + pages_, pages - pages_)) {
        entry = page;
        page += step;
    }
    pages_ = pages;
    length_ += taken;
    return taken;
}

}  // namespace xprtrdma::mr
