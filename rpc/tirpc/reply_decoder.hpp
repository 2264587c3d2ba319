#pragma once

#include <rpc/rpc.h>

#include <array>

#include "base/bytes.hpp"
#include "base/immovable.hpp"
#include "base/inlining.hpp"
#include "rpc/client/dmabufs.hpp"
#include "xprtrdma/xprtrdma.h"

namespace xprtrdma::rpc::tirpc {

/// An XDR stream over a reply, with its placed item and that item's pad back in their places.
/// Asked to decode the item to where it already is, it copies nothing. It starts at the results, or
/// at the header of a reply that has none.
class ReplyDecoder : Immovable {
public:
    ReplyDecoder(const xprtrdma_reply& reply, const std::byte* destination,
                 Dmabufs dmabufs) noexcept;

    [[nodiscard]] XDR* stream() noexcept { return &xdr_; }
    /// How many bytes of the placed item were copied all the same.
    [[nodiscard]] std::size_t copied() const noexcept { return copied_; }
    /// Whether it has failed because it was asked to copy to or from a dma-buf.
    [[nodiscard]] bool met_dmabuf() const noexcept { return met_dmabuf_; }

private:
    static const struct XDR::xdr_ops operations;
    static ReplyDecoder& of(XDR* xdr) { return *static_cast<ReplyDecoder*>(xdr->x_private); }

    bool get(MutableBytes out) noexcept;
    XPRTRDMA_SLOW_PATH bool get_word_across_parts(long& value) noexcept;
    [[nodiscard]] bool holds_pad_already(Bytes out) const noexcept;
    [[nodiscard]] std::size_t position() const noexcept;
    bool seek(std::size_t position) noexcept;
    bool refuse_dmabuf() noexcept;

    XDR xdr_{};
    /// Before the item, the item, its pad, and after it.
    std::array<Bytes, 4> parts_;
    std::size_t part_ = 0;
    /// What is left of that part.
    Bytes rest_;
    std::size_t copied_ = 0;
    Dmabufs dmabufs_;
    bool met_dmabuf_ = false;
};

}  // namespace xprtrdma::rpc::tirpc
