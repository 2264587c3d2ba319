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

void Dmabufs::fill(const Scatter& destination, const std::byte* source,
                   Fault& fault) const noexcept {
    destination.each([&](MutableBytes piece) {
        const std::byte* const from = std::exchange(source, source + piece.size());
        const Bytes dmabuf = under(piece);
        if (dmabuf.empty()) {
            std::memcpy(piece.data(), from, piece.size());
            return true;
        }
        const mr::DmabufCopy copy = memory_->dmabuf_copy(dmabuf.data());
        if (copy.function == nullptr) {
            fault.set(EPROTO,
                      "the server sent a result of %s inside its reply, and the library cannot "
                      "copy that to a dma-buf; give it a function that can, with "
                      "xprtrdma_set_dmabuf_copy",
                      SizeText(destination.length()).c_str());
        } else if (const int code = copy.function(copy.context, piece.data(), from, piece.size())) {
            fault.set(EIO,
                      "cannot copy %s of a result to the dma-buf at %p: the function given to "
                      "xprtrdma_set_dmabuf_copy returned %d",
                      SizeText(piece.size()).c_str(), static_cast<void*>(piece.data()), code);
        }
        return !fault;
    });
}

}  // namespace xprtrdma::rpc
