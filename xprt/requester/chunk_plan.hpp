#pragma once

#include "xprt/requester/call.hpp"
#include "xprt/requester/segments.hpp"
#include "xprt/wire/plan.hpp"

namespace xprtrdma::xprt {

/// What each chunk of a call is to be made of, on one connection. It changes nothing, so it serves
/// both to prepare a call and to send it.
///
/// A threshold covers the transport header too. Each decision therefore takes the segment counts of
/// those before it: the Write chunk, the Reply chunk, and then the call's own form.
class ChunkPlan {
public:
    ChunkPlan(const Request& request, const Thresholds& thresholds, const Settings& settings,
              std::size_t most_segments) noexcept
        : request_(request),
          thresholds_(thresholds),
          settings_(settings),
          most_segments_(most_segments) {}

    // RFC 8166 §3.4.6.2 forbids a server to write the XDR pad, but older servers do. They are left
    // room for it wherever that costs no copy.
    [[nodiscard]] mr::Offer write_chunk() const noexcept {
        const bool in_dmabuf = request_.destination_in_dmabuf;
        if (!in_dmabuf &&
            !needs_write_chunk(thresholds_, request_.max_reply, request_.max_result)) {
            return {};
        }
        const std::size_t room = padded(request_.max_result);
        if (request_.destination.length() == 0) {
            // Linux's client never offers both chunks, so they are offered only where that saves a
            // copy.
            return needs_reply_chunk(thresholds_, request_.max_reply, 1)
                       ? mr::Offer()
                       : buffer(room, request_.max_reply);
        }
        const bool needs_pad = lacks_pad() && settings_.pad;
        if (needs_pad && !in_dmabuf) {
            return buffer(room, 0);
        }
        // A dma-buf cannot be copied to a buffer with room for the pad, so a segment is kept for
        // that.
        return {in_dmabuf ? Source::dmabuf : Source::memory,
                mr::Access::remote_write,
                request_.destination,
                {most_segments_ - (needs_pad ? 1 : 0), true}};
    }

    /// Whether the pad gets a segment of its own, as from Linux's client. A server that sends
    /// private data is newer than that rule and is spared this, since a second key rules out remote
    /// invalidation.
    [[nodiscard]] bool adds_pad_to(const mr::Loan& write, bool has_private_data) const noexcept {
        return lacks_pad() && (settings_.pad || !has_private_data) && write.in_place() &&
               write.segments() < most_segments_;
    }

    /// It has room for the eligible result too. NFS-Ganesha puts that here even if it has a Write
    /// chunk.
    [[nodiscard]] mr::Offer reply_chunk(std::size_t write_segments) const noexcept {
        const std::size_t whole = request_.max_reply + padded(request_.max_result);
        if (!needs_reply_chunk(thresholds_, write_segments > 0 ? request_.max_reply : whole,
                               write_segments)) {
            return {};
        }
        const mr::Settings& memory = settings_.memory;
        const std::size_t longest = std::min(longest_segment(memory), memory.max_payload + 4 * kib);
        return buffer(std::min(whole, most_segments_ * longest), 0);
    }

    [[nodiscard]] Form form(const SegmentCounts& segments) const noexcept {
        return request_.item_in_dmabuf
                   ? Form::reduced
                   : choose_form(thresholds_, request_.message.length(), request_.item, segments);
    }

    [[nodiscard]] mr::Offer read_chunk(Form form) const noexcept {
        constexpr mr::Access access = mr::Access::remote_read;
        if (form == Form::whole) {
            return {};
        }
        if (form == Form::position_zero) {
            // One segment, however long: illumos reads only the first at position zero.
            return {Source::memory, access, request_.message, {1}};
        }
        const Extent& item = request_.item;
        return {
            request_.item_in_dmabuf ? Source::dmabuf : Source::memory,
            access,
            request_.message.slice(item.offset, settings_.pad ? padded(item.length) : item.length),
            {most_segments_}};
    }

private:
    using Source = mr::Offer::Source;

    [[nodiscard]] static mr::Offer buffer(std::size_t length, std::size_t headroom) noexcept {
        return {.source = Source::buffer,
                .access = mr::Access::remote_write,
                .length = length,
                .headroom = headroom};
    }
    [[nodiscard]] bool lacks_pad() const noexcept {
        return request_.destination.length() < padded(request_.max_result);
    }

    const Request& request_;
    const Thresholds& thresholds_;
    const Settings& settings_;
    std::size_t most_segments_;
};

}  // namespace xprtrdma::xprt
