#include "rpc/client/dmabufs.hpp"

#include <cerrno>

namespace xprtrdma::rpc {

Extent Dmabufs::extent_in(const Scatter& memory) const {
    Extent extent;
    std::size_t offset = 0;
    memory.each([&](Bytes piece) {
        if (const Bytes dmabuf = under(piece); !dmabuf.empty()) {
            const std::uint64_t start = address_of(piece.data());
            const std::uint64_t first = address_of(dmabuf.data());
            if (start < first || start + piece.size() > first + dmabuf.size()) {
                throw Error(EINVAL, "the %zu bytes at %p cross the edge of a registered dma-buf",
                            piece.size(), static_cast<const void*>(piece.data()));
            }
            extent.offset = extent.length == 0 ? offset : extent.offset;
            extent.length = offset + piece.size() - extent.offset;
        }
        offset += piece.size();
        return true;
    });
    return extent;
}

bool Dmabufs::hold_item_of(const Scatter& call, Bindings& bindings) const {
    const Extent held = extent_in(call);
    if (held.length == 0) {
        return false;
    }
    CallShape shape;
    const Extent& item = shape.item;
    if (!bindings.describe(call.slice(0, held.offset), shape) || held.offset < item.offset ||
        held.offset + held.length > item.offset + padded(item.length)) {
        throw Error(EINVAL, "cannot send the call without a copy: %s", dmabuf_argument_rule);
    }
    return true;
}

}  // namespace xprtrdma::rpc
