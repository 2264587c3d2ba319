#pragma once

#include <rpc/rpc.h>

#include "base/immovable.hpp"
#include "rpc/binding/binding.hpp"

namespace xprtrdma::rpc::tirpc {

/// An XDR stream that builds a reply in its room. If asked to, it leaves a gap there for the bytes
/// of a large eligible item, and notes where they are instead.
class ReplyEncoder : private XDR, Immovable {
public:
    explicit ReplyEncoder(MutableBytes room) noexcept;

    /// `shape` is the call's, and outlives the stream.
    void leave_item_in_place(const CallShape& shape) noexcept;

    /// Begins the reply, as xdr_replymsg does. The message has no results of its own.
    bool put_header(rpc_msg& message) noexcept;

    [[nodiscard]] XDR* stream() noexcept { return this; }
    [[nodiscard]] Bytes message() noexcept { return room_.first(XDR_GETPOS(stream())); }
    /// Where the bytes of the finished message's item are, if it has a gap for them; else null.
    const std::byte* original_of(const std::optional<Extent>& item) noexcept;

private:
    bool put_bytes(const char* data, u_int length) noexcept;
    void fill_gap() noexcept;

    MutableBytes room_;
    const CallShape* shape_ = nullptr;
    /// libtirpc's operations on memory, and ours, which replace two of them.
    const xdr_ops* plain_ = nullptr;
    xdr_ops ours_;
    Bytes original_;
    std::size_t gap_ = 0;
};

}  // namespace xprtrdma::rpc::tirpc
