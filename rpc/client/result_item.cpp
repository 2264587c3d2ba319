#include "rpc/client/result_item.hpp"

#include <cerrno>

namespace xprtrdma::rpc {
namespace {

constexpr std::size_t longest_pad = 3;

/// A reply, cut on both sides of its eligible item.
struct Parts {
    /// Up to and including the item's length word.
    MutableBytes head;
    /// Empty if the item was placed.
    MutableBytes data;
    MutableBytes tail;
};

/// The head and the tail are whole XDR words, so whatever is left over is the server's pad.
Parts cut(MutableBytes reply, std::size_t offset, std::size_t inline_length) noexcept {
    const MutableBytes rest = reply.subspan(offset + inline_length);
    return {reply.first(offset), reply.subspan(offset, inline_length),
            rest.subspan(rest.size() % 4)};
}

/// Builds head, data, pad and tail at `start`, and moves only those that are not there already.
MutableBytes join(std::byte* start, const Parts& parts) noexcept {
    std::byte* const data = start + parts.head.size();
    std::byte* const tail = data + padded(parts.data.size());
    if (data != parts.data.data()) {
        std::memmove(data, parts.data.data(), parts.data.size());
    }
    if (start != parts.head.data()) {
        std::memcpy(start, parts.head.data(), parts.head.size());
    }
    if (!parts.tail.empty()) {
        std::memmove(tail, parts.tail.data(), parts.tail.size());
    }
    std::fill(data + parts.data.size(), tail, std::byte{0});
    return {start, tail + parts.tail.size()};
}

/// Null if the item is all there, and is no more than the call has room for.
const char* flaw_of(const xprt::Call& call, const Extent& item, std::size_t arrived) noexcept {
    const bool placed = call.outcome.placed > 0;
    if ((placed || call.request.destination.length() > 0) &&
        item.length > call.request.max_result) {
        return "is beyond what was offered";
    }
    if (arrived < item.length) {
        return "is shorter than its length word";
    }
    // Then nothing says which of those bytes are the item.
    if (placed && arrived > item.length + longest_pad) {
        return "is longer than its length word and a pad";
    }
    return nullptr;
}

/// Puts the rest of the reply around an item that the server placed in a pool buffer.
void join_in_pool(xprt::Call& call, Parts parts, std::size_t length,
                  std::uint64_t& copied) noexcept {
    xprt::Outcome& outcome = call.outcome;
    const MutableBytes buffer = outcome.result_buffer;
    const std::size_t headroom = call.request.max_reply;
    if (parts.head.size() + padded(length) + parts.tail.size() > buffer.size()) {
        outcome.fault.set(EPROTO,
                          "the server's reply to XID %#x cannot be used: it is longer than the "
                          "protocol allows for this call",
                          call.request.xid);
        return;
    }
    parts.data = buffer.subspan(headroom, length);
    const bool fits_around = parts.head.size() <= headroom &&
                             headroom + padded(length) + parts.tail.size() <= buffer.size();
    copied += fits_around ? 0 : length;
    outcome.reply = join(buffer.data() + (fits_around ? headroom - parts.head.size() : 0), parts);
}

}  // namespace

Extent settle_result(const CallShape& shape, xprt::Call& call, const Dmabufs& dmabufs,
                     std::uint64_t& copied) noexcept {
    xprt::Outcome& outcome = call.outcome;
    const std::optional<Extent> item = find_result(shape, outcome.reply);
    if (!item) {
        return {};
    }
    // A Write chunk that comes back empty was not used, and the item is inside the reply.
    const bool placed = outcome.placed > 0;
    const std::size_t arrived = placed ? outcome.placed : outcome.reply.size() - item->offset;
    if (const char* flaw = flaw_of(call, *item, arrived)) {
        outcome.fault.set(EPROTO,
                          "the server's reply to XID %#x cannot be used: its result %s (the length "
                          "word says %zu bytes, %zu came %s, and the call allowed for %zu)",
                          call.request.xid, flaw, item->length, arrived,
                          placed ? "in the Write chunk" : "inside the reply",
                          call.request.max_result > 0 ? call.request.max_result : shape.max_result);
        return {};
    }
    Parts parts = cut(outcome.reply, item->offset, placed ? 0 : item->length);
    if (call.request.destination.length() > 0) {
        if (!placed) {
            const Scatter destination = call.request.destination.slice(0, item->length);
            if (!call.request.destination_in_dmabuf) {
                destination.fill_from(parts.data.data());
            } else if (dmabufs.fill(destination, parts.data.data(), outcome.fault); outcome.fault) {
                return {};
            }
            copied += item->length;
            parts.data = parts.data.first(0);
        }
        outcome.reply = join(outcome.reply.data(), parts);
        return *item;
    }
    if (placed) {
        join_in_pool(call, parts, item->length, copied);
    } else if (shape.max_result > 0 || parts.tail.empty()) {
        // Where a second item may follow, there is no telling whose pad is wrong.
        outcome.reply = join(outcome.reply.data(), parts);
    }
    return {};
}

}  // namespace xprtrdma::rpc
