#pragma once

// The arithmetic of chunks (RFC 8166 §3.5): what fits inline, and what a reply may say about the
// chunks that were offered. Pure functions. A threshold covers the transport header too.

#include <optional>

#include "base/scatter.hpp"
#include "xprt/wire/header.hpp"

namespace xprtrdma::xprt {

struct Thresholds {
    std::size_t call = 0;
    std::size_t reply = 0;
};

/// `max_reply` leaves out the eligible result, which is at most `max_result` long.
constexpr bool needs_write_chunk(const Thresholds& limit, std::size_t max_reply,
                                 std::size_t max_result) {
    return max_result > 0 && min_header_size + max_reply + padded(max_result) > limit.reply;
}

constexpr bool needs_reply_chunk(const Thresholds& limit, std::size_t max_reply,
                                 std::size_t write_segments) {
    return header_size(0, write_segments, 0) + max_reply > limit.reply;
}

/// Whether the call and any reply to it fit inline, which settles every other question.
constexpr bool needs_no_chunk(const Thresholds& limit, std::size_t length, std::size_t max_reply,
                              std::size_t max_result) {
    return min_header_size + length <= limit.call &&
           min_header_size + max_reply + padded(max_result) <= limit.reply;
}

enum class Form : std::uint8_t {
    /// RDMA_MSG with the whole call.
    whole,
    /// RDMA_MSG with the eligible item in a Read chunk.
    reduced,
    /// RDMA_NOMSG with the whole call in a position-zero Read chunk.
    position_zero,
};

struct SegmentCounts {
    std::size_t read = 0;
    std::size_t write = 0;
    std::size_t reply = 0;
};

/// `segments.read` is what the item's chunk has, or would have.
constexpr Form choose_form(const Thresholds& limit, std::size_t length, const Extent& item,
                           const SegmentCounts& segments) {
    if (header_size(0, segments.write, segments.reply) + length <= limit.call) {
        return Form::whole;
    }
    const std::size_t header = header_size(segments.read, segments.write, segments.reply);
    return item.length > 0 && header + length - padded(item.length) <= limit.call
               ? Form::reduced
               : Form::position_zero;
}

/// What a reply says of a Write chunk or the Reply chunk.
struct Written {
    std::size_t bytes = 0;
    /// Why the bytes cannot be trusted to be at the start of the chunk; null if they can.
    const char* flaw = nullptr;
};

/// Checks that the bytes which the responder reports fill the offered segments in order, without a
/// gap. Segments that it reports as empty are not looked at, and may be left out or added.
/// `segment_of` gives the Segment for each member of `offered`.
template <typename Range, typename SegmentOf>
Written bytes_written(const std::optional<Chunk>& echo, const Range& offered,
                      SegmentOf segment_of) {
    const std::size_t count = echo ? echo->size() : 0;
    std::size_t total = 0;
    bool all_full = true;
    auto next = offered.begin();
    for (std::size_t index = 0; index < count; ++index) {
        Segment ours;
        if (next != offered.end()) {
            ours = segment_of(*next);
            ++next;
        }
        const Segment theirs = (*echo)[index];
        if (theirs.length > ours.length) {
            return {0, "it reports data beyond what was offered"};
        }
        if (theirs.length > 0 && (theirs.handle != ours.handle || theirs.offset != ours.offset)) {
            return {0, "it reports data in memory that was not offered"};
        }
        if (theirs.length > 0 && !all_full) {
            return {0, "it leaves a gap between the segments of a chunk"};
        }
        all_full = all_full && theirs.length == ours.length;
        total += theirs.length;
    }
    return {total};
}

}  // namespace xprtrdma::xprt
