#pragma once

// What a call's chunks ask of the responder (RFC 8166 §3.4, §3.5). No device is touched here.

#include <vector>

#include "base/scatter.hpp"
#include "xprt/wire/header.hpp"

namespace xprtrdma::xprt::responder {

/// One RDMA Read or Write, between a segment and `at` bytes into the call or the reply.
struct Transfer {
    std::size_t at = 0;
    Segment segment;
};

/// The size of the reply's header, which echoes the call's Write list and Reply chunk.
inline std::size_t reply_header_size(const Header& call) {
    return call.size - call.reads.size() * read_entry_size;
}

/// The longest RPC reply that the call's chunks and `inline_room` bytes could carry.
std::uint64_t offered_room(const Header& call, std::size_t inline_room) noexcept;

/// The handle that a reply may invalidate: the call's only one. A call with several may hold one
/// that other calls share, as Linux's does for the pad of a Write chunk.
std::optional<std::uint32_t> sole_handle(const Header& call) noexcept;

/// An RPC reply, and the item in it that may travel in the first Write chunk.
struct Reply {
    Bytes message;
    std::optional<Extent> item;
};

/// Plans one message at a time, in scratch that is allocated once.
class Planner {
public:
    /// No header is longer than `inline_size`.
    explicit Planner(std::size_t inline_size);

    /// The length of the RPC call once its Read chunks are back in it; `body` follows the header.
    /// None if the Read list contradicts itself, the body or the header's procedure.
    std::optional<std::uint64_t> measure_call(const Header& header, Bytes body) noexcept;
    /// Copies the body and writes the pads into `call`, which has the length that was measured.
    /// The transfers fetch the rest.
    void plan_call(const Header& header, Bytes body, MutableBytes call) noexcept;
    /// Whether the whole call has the header's XID, and each chunk the length of its item.
    bool agrees(const Header& header, Bytes call) noexcept;

    /// Builds the Send in `send`, which is as long as the threshold, and returns its length. The
    /// transfers push the rest. None if the reply does not fit what the call offered.
    /// A reply may already be where it belongs in `send`.
    std::optional<std::size_t> plan_reply(const Header& call, std::uint32_t credit,
                                          const Reply& reply, MutableBytes send) noexcept;

    /// Of the latest plan.
    [[nodiscard]] std::span<const Transfer> transfers() const noexcept { return transfers_; }

private:
    /// A Read chunk: the segments from `first` up to `end` of `order_`.
    struct ReadChunk {
        std::size_t first = 0;
        std::size_t end = 0;
        std::size_t position = 0;
        std::uint64_t length = 0;
    };

    /// Sorts the Read list, and returns the chunk at position zero, which may have no segments.
    ReadChunk sort(const ReadList& reads) noexcept;
    void sort_order(const ReadList& reads) noexcept;
    [[nodiscard]] ReadChunk chunk_at(const ReadList& reads, std::size_t first) const noexcept;
    void echo(HeaderWriter& out, const Chunk& chunk, Extent head, Extent tail) noexcept;

    std::vector<std::uint32_t> order_;
    std::vector<Transfer> transfers_;
};

}  // namespace xprtrdma::xprt::responder
