#include "mr/mw.hpp"

#include <algorithm>

#include "base/pages.hpp"

namespace xprtrdma::mr {

// A payload that starts inside a page reaches into one page more.
std::size_t Mw::capacity_for(std::size_t max_payload) noexcept {
    return round_up(max_payload, page_size()) / page_size() + 1;
}

Mw::Mw(std::size_t max_payload)
    : page_size_(page_size()),
      capacity_(capacity_for(max_payload)),
      physaddrs_(std::make_unique_for_overwrite<std::uint64_t[]>(capacity_)) {}

std::size_t Mw::append(Bytes memory, bool may_scatter) noexcept {
    const std::uint64_t start = address_of(memory.data());
    const std::uint64_t step = page_size_;
    if (pages_.length == 0) {
        pages_.offset = start & (step - 1);
    }
    // `used` counts from the start of the first page.
    const std::size_t used = pages_.offset + pages_.length;
    const std::size_t recorded = pages_.length == 0 ? 0 : pages_.physaddrs.size();
    const std::size_t taken = std::min(memory.size(), capacity_ * step - used);
    if (recorded > 0 && start != pages_.physaddrs.back() + used - (recorded - 1) * step) {
        if (!may_scatter || taken == 0 || ((used | start) & (step - 1)) != 0) {
            return 0;
        }
        needs_page_list = true;
    }

    const std::size_t count = (used + taken + step - 1) / step;
    std::uint64_t page = start - used + recorded * step;
    for (std::uint64_t& entry : std::span(physaddrs_.get() + recorded, count - recorded)) {
        entry = page;
        page += step;
    }
    pages_.physaddrs = {physaddrs_.get(), count};
    pages_.length += taken;
    return taken;
}

}  // namespace xprtrdma::mr
