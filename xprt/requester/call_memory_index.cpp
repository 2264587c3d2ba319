#include "xprt/requester/call_memory_index.hpp"

#include <bit>

namespace xprtrdma::xprt {

template <typename Visit>
void CallMemoryIndex::each_range(const Request& request, Visit visit) {
    const auto cover = [&](Bytes piece) {
        const std::uint64_t length = std::bit_floor(piece.size());
        const std::uint64_t start = address_of(piece.data());
        visit(Range{length, start, request.xid});
        visit(Range{length, start + piece.size() - length, request.xid});
        return true;
    };
    request.message.each(cover);
    request.destination.each(cover);
}

void CallMemoryIndex::insert(const Request& request) {
    each_range(request, [this](const Range& range) { ranges_.insert(range); });
}

void CallMemoryIndex::erase(const Request& request) noexcept {
    each_range(request, [this](const Range& range) { ranges_.erase(range); });
}

std::optional<std::uint32_t> CallMemoryIndex::user_of(Bytes memory) const noexcept {
    const std::uint64_t start = address_of(memory.data());
    for (auto shortest = ranges_.begin(); shortest != ranges_.end();) {
        const std::uint64_t length = shortest->length;
        // The first range of this length that ends after `start`.
        const auto range = ranges_.lower_bound({length, start - std::min(start, length - 1)});
        if (range != ranges_.end() && range->length == length &&
            range->start < start + memory.size()) {
            return range->xid;
        }
        shortest = ranges_.lower_bound({length + 1});
    }
    return std::nullopt;
}

}  // namespace xprtrdma::xprt
