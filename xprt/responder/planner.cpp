#include "xprt/responder/planner.hpp"

#include <algorithm>
#include <numeric>

namespace xprtrdma::xprt::responder {
namespace {

/// Takes up to `length` bytes off the front of a segment.
Segment split(Segment& segment, std::size_t length) {
    Segment front = segment;
    front.length = static_cast<std::uint32_t>(std::min<std::size_t>(length, segment.length));
    segment.length -= front.length;
    segment.offset += front.length;
    return front;
}

}  // namespace

std::uint64_t offered_room(const Header& call, std::size_t inline_room) noexcept {
    return (call.first_write ? padded(call.first_write->length()) : 0) +
           std::max<std::uint64_t>(call.reply ? call.reply->length() : 0, inline_room);
}

std::optional<std::uint32_t> sole_handle(const Header& call) noexcept {
    std::optional<std::uint32_t> handle;
    bool sole = true;
    const auto visit = [&](const auto& segments) {
        for (std::size_t i = 0; i < segments.size(); ++i) {
            // An empty segment's handle need not name anything.
            if (const Segment segment = segments[i]; segment.length > 0) {
                sole = sole && handle.value_or(segment.handle) == segment.handle;
                handle = segment.handle;
            }
        }
    };
    visit(call.reads);
    if (call.first_write) {
        Chunk chunk = *call.first_write;
        for (std::size_t i = 0; i < call.write_chunks; ++i, chunk = chunk.next()) {
            visit(chunk);
        }
    }
    if (call.reply) {
        visit(*call.reply);
    }
    return sole && handle != 0U ? handle : std::nullopt;
}

Planner::Planner(std::size_t inline_size) {
    order_.reserve(inline_size / read_entry_size);
    // Each data chunk can split one segment of the position-zero chunk, which bounds a call's
    // transfers. A reply has fewer: one to a segment, and one split.
    transfers_.reserve(2 * (inline_size / read_entry_size));
}

Planner::ReadChunk Planner::sort(const ReadList& reads) noexcept {
    if (reads.size() == 0) {
        return {};
    }
    sort_order(reads);
    return reads.position(order_[0]) == 0 ? chunk_at(reads, 0) : ReadChunk{};
}

void Planner::sort_order(const ReadList& reads) noexcept {
    order_.resize(reads.size());
    std::iota(order_.begin(), order_.end(), 0U);
    std::sort(order_.begin(), order_.end(), [&](std::uint32_t a, std::uint32_t b) {
        return std::pair(reads.position(a), a) < std::pair(reads.position(b), b);
    });
}

Planner::ReadChunk Planner::chunk_at(const ReadList& reads, std::size_t first) const noexcept {
    ReadChunk chunk{first, first, reads.position(order_[first]), 0};
    while (chunk.end < reads.size() && reads.position(order_[chunk.end]) == chunk.position) {
        chunk.length += reads[order_[chunk.end++]].length;
    }
    return chunk;
}

std::optional<std::uint64_t> Planner::measure_call(const Header& header, Bytes body) noexcept {
    ReadChunk chunk = sort(header.reads);
    const bool long_call = chunk.end > 0;
    if (long_call != (header.proc == Proc::nomsg)) {
        return std::nullopt;
    }
    std::uint64_t stream_left = long_call ? chunk.length : body.size();
    std::uint64_t length = 0;
    while (chunk.end < header.reads.size()) {
        chunk = chunk_at(header.reads, chunk.end);
        // At least the item's length word lies between a chunk and the one before it.
        if (chunk.position % 4 != 0 || chunk.position <= length ||
            chunk.position - length > stream_left) {
            return std::nullopt;
        }
        stream_left -= chunk.position - length;
        length = chunk.position + padded(chunk.length);
    }
    length += stream_left;
    return length >= sizeof header.xid ? std::optional(length) : std::nullopt;
}

void Planner::plan_call(const Header& header, Bytes body, MutableBytes call) noexcept {
    transfers_.clear();
    std::size_t at = 0;
    const auto fetch = [&](const Segment& segment) {
        if (segment.length > 0) {
            transfers_.push_back({at, segment});
            at += segment.length;
        }
    };

    // What lies around the data chunks comes from the body, or from the position-zero chunk.
    std::size_t next_segment = 0;
    Segment rest;
    const auto stream_up_to = [&](std::size_t end) {
        if (header.proc == Proc::msg) {
            std::memcpy(call.data() + at, body.data(), end - at);
            body = body.subspan(end - at);
            at = end;
        }
        while (at < end) {
            if (rest.length == 0) {
                rest = header.reads[order_[next_segment++]];
            }
            fetch(split(rest, end - at));
        }
    };

    for (ReadChunk chunk = sort(header.reads); chunk.end < header.reads.size();) {
        chunk = chunk_at(header.reads, chunk.end);
        stream_up_to(chunk.position);
        for (std::size_t i = chunk.first; i < chunk.end; ++i) {
            fetch(header.reads[order_[i]]);
        }
        std::memset(call.data() + at, 0, padded(at) - at);
        at = padded(at);
    }
    stream_up_to(call.size());
}

bool Planner::agrees(const Header& header, Bytes call) noexcept {
    for (ReadChunk chunk = sort(header.reads); chunk.end < header.reads.size();) {
        chunk = chunk_at(header.reads, chunk.end);
        // A Read chunk may include its pad (RFC 8166 §3.4.5.2).
        const std::size_t item = load32(&call[chunk.position - 4]);
        if (chunk.length != item && chunk.length != padded(item)) {
            return false;
        }
    }
    return load32(call.data()) == header.xid;
}

/// Fills a chunk with two runs of the reply, and echoes it with the lengths that were filled.
void Planner::echo(HeaderWriter& out, const Chunk& chunk, Extent head, Extent tail) noexcept {
    out.chunk(chunk.size());
    for (std::size_t i = 0; i < chunk.size(); ++i) {
        Segment offered = chunk[i];
        Segment rest = offered;
        for (Extent* run : {&head, &tail}) {
            if (const Segment part = split(rest, run->length); part.length > 0) {
                transfers_.push_back({run->offset, part});
                run->offset += part.length;
                run->length -= part.length;
            }
        }
        offered.length -= rest.length;
        out.segment(offered);
    }
}

std::optional<std::size_t> Planner::plan_reply(const Header& call, std::uint32_t credit,
                                               const Reply& reply, MutableBytes send) noexcept {
    transfers_.clear();
    const std::size_t size = reply.message.size();
    Extent item{size, 0};
    // A chunk of no segments asks for the item inline (RFC 8166 §4.3.2.3).
    if (reply.item && call.first_write && call.first_write->size() > 0) {
        item = *reply.item;
        if (item.length > call.first_write->length() || item.offset + padded(item.length) > size) {
            return std::nullopt;
        }
    }
    const Extent head{0, item.offset};
    const std::size_t item_end = item.offset + padded(item.length);
    const Extent tail{item_end, size - item_end};
    const std::size_t reduced = head.length + tail.length;
    const bool fits = reply_header_size(call) + reduced <= send.size();
    if (!fits && (!call.reply || reduced > call.reply->length())) {
        return std::nullopt;
    }

    HeaderWriter out(send.data(), call.xid, credit, fits ? Proc::msg : Proc::nomsg);
    out.none();
    if (call.first_write) {
        Chunk chunk = *call.first_write;
        for (std::size_t i = 0; i < call.write_chunks; ++i, chunk = chunk.next()) {
            echo(out, chunk, i == 0 ? item : Extent{}, {});
        }
    }
    out.none();
    if (call.reply) {
        echo(out, *call.reply, fits ? Extent{} : head, fits ? Extent{} : tail);
    } else {
        out.none();
    }
    if (fits && out.end() != reply.message.data()) {
        std::memcpy(out.end(), reply.message.data(), head.length);
        std::memcpy(out.end() + head.length, reply.message.data() + tail.offset, tail.length);
    }
    return reply_header_size(call) + (fits ? reduced : 0);
}

}  // namespace xprtrdma::xprt::responder
