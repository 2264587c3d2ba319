#pragma once

#include <rpc/rpc.h>

#include <array>
#include <utility>
#include <vector>

#include "base/immovable.hpp"
#include "rpc/client/dmabufs.hpp"

namespace xprtrdma::rpc::tirpc {

/// An XDR stream that builds a call. It is contiguous and can seek, as RPCSEC_GSS needs, except
/// that the bytes of the eligible item stay where the caller has them.
class CallEncoder : Immovable {
public:
    /// Starts a message. With no `bindings` everything is copied. The buffer is kept between uses.
    XDR* begin(Bindings* bindings, Dmabufs dmabufs) noexcept;
    /// The message so far; valid until the stream is next used.
    std::span<const iovec> message() noexcept;
    /// Whether it has failed because it was asked to copy from a dma-buf.
    [[nodiscard]] bool met_dmabuf() const noexcept { return met_dmabuf_; }

private:
    static const struct XDR::xdr_ops operations;
    static CallEncoder& of(XDR* xdr) { return *static_cast<CallEncoder*>(xdr->x_private); }

    std::byte* claim(std::size_t length) noexcept {
        if (length > buffer_.size() - at_ && !grow(at_ + length)) {
            return nullptr;
        }
        return buffer_.data() + std::exchange(at_, at_ + length);
    }
    bool grow(std::size_t size) noexcept;
    bool put_bytes(Bytes bytes) noexcept;
    [[nodiscard]] bool is_item(std::size_t length) const noexcept;
    bool seek(std::size_t position) noexcept;

    XDR xdr_{};
    Bindings* bindings_ = nullptr;
    Dmabufs dmabufs_;
    bool met_dmabuf_ = false;
    std::vector<std::byte> buffer_;
    std::size_t at_ = 0;
    /// The item belongs at `item_at_` in the buffer.
    Bytes item_;
    std::size_t item_at_ = 0;
    /// How far the stream's position is ahead of `at_`: the item's length, once past it.
    std::size_t skew_ = 0;
    std::array<iovec, 3> parts_{};
};

}  // namespace xprtrdma::rpc::tirpc
