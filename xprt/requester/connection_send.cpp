// How a call becomes loans, a transport header and a Send.

#include <cerrno>

#include "base/probe.hpp"
#include "xprt/requester/connection.hpp"
#include "xprt/wire/private_data.hpp"

namespace xprtrdma::xprt {
namespace {

static_assert(header_size(mr::max_segments, mr::max_segments, mr::max_segments) <= min_inline_size,
              "a long call must fit whatever the peer's threshold");

/// The length of the transport header and of what follows it inline.
std::size_t send_length(const Call& call, Form form) noexcept {
    const std::size_t whole = call.request.message.length();
    if (!call.has_chunks) {
        return min_header_size + whole;
    }
    const std::size_t header =
        header_size(call.read_chunk.segments(), call.write_chunk.segments(), call.reply_segments);
    if (form == Form::position_zero) {
        return header;
    }
    return header + whole - (form == Form::reduced ? padded(call.request.item.length) : 0);
}

}  // namespace

bool Connection::can_send() noexcept {
    if (!sends_->has_room()) {
        ++counters_.full_send_queues;
        return false;
    }
    const Request& request = calls_.first_waiting().request;
    if (request.uses_dmabuf() && offers_invalidation_) {
        end_when_idle();
        return false;
    }
    if (request.resend == Resend::nobody) {
        queue_pair_->check_can_post();
        if (queue_pair_->state() == QueuePair::State::broken) {
            note_broken_queue_pair();
            return false;
        }
    }
    return true;
}

// The next call holds up those behind it, so the calls in flight soon end. Nobody waits for
// those that were cancelled.
void Connection::end_when_idle() noexcept {
    if (std::ranges::all_of(sent_, &Call::abandoned)) {
        broken_by(Disconnect::Reason::our_choice)
            .set(ECONNRESET, "a call with a dma-buf needs one that offers no remote invalidation");
    }
}

mr::Failure Connection::send() noexcept {
    Call& call = calls_.first_waiting();
    const Request& request = call.request;
    call.live_keys = 0;
    call.has_chunks =
        request.uses_dmabuf() || !needs_no_chunk(thresholds_, request.message.length(),
                                                 request.max_reply, request.max_result);
    // A call that is behind others can wait for their buffers.
    const auto need = sent_.empty() ? mr::HeaderPool::Need::urgent : mr::HeaderPool::Need::can_wait;
    Form form = Form::whole;
    const bool staged = request.staging != nullptr && request.staging->holds_memory();
    if (staged) {
        offer_staging(call);
    }
    mr::Failure failure = call.has_chunks ? lend(call, form) : mr::Failure();
    if (staged) {
        end_offer(call);
    }
    const std::size_t length = send_length(call, form);
    if (!failure) {
        failure = sends_->provide(length, need);
    }
    if (!failure) {
        // A reply that finds no receive ends the connection (RFC 8166 §3.3.1).
        failure = receives_->ensure(sent_.size() + 1 + common_.callback_credits, need);
    }
    if (failure) {
        take_back(call);
        release(call);
        return failure;
    }

    if (call.has_chunks) {
        post_loans(call, form);
    }
    encode(call, form, sends_->space(length).data());
    sends_->send(length);
    XPRTRDMA_PROBE(send, request.xid, length);

    ++(std::exchange(call.outcome.sent, true) ? counters_.resends : counters_.calls);
    if (call.history.lost) {
        ++counters_.retransmits;
        ++call.history.retransmits;
    }
    call.connection = this;
    call.state = Call::State::sent;
    sent_.push_back(calls_.take_waiting());
    counters_.in_flight_sum += sent_.size();
    counters_.queued_sum += calls_.waiting();
    return {};
}

/// The reply's chunks come first, since they lengthen the header and so decide the call's form.
mr::Failure Connection::lend(Call& call, Form& form) noexcept {
    const Request& request = call.request;
    mr::Failure failure =
        memory_.registry().renew(request.message, request.destination, call.holds);
    failure = failure ? failure : lend_for_reply(call);
    return failure ? failure : lend_for_call(call, form);
}

mr::Failure Connection::lend_for_reply(Call& call) noexcept {
    const Request& request = call.request;
    call.reply_segments = 0;
    if (request.destination_in_dmabuf ||
        needs_write_chunk(thresholds_, request.max_reply, request.max_result)) {
        // Linux's client never offers both chunks, so they are offered only where that saves a
        // copy.
        if (request.destination.length() == 0 &&
            needs_reply_chunk(thresholds_, request.max_reply, 1)) {
            return lend_reply_chunk(call);
        }
        if (const mr::Failure failure = lend_write_chunk(call)) {
            return failure;
        }
    }
    return needs_reply_chunk(thresholds_, request.max_reply, call.write_chunk.segments())
               ? lend_reply_chunk(call)
               : mr::Failure();
}

// RFC 8166 §3.4.6.2 forbids a server to write the XDR pad, but older servers do. They are left room
// for it wherever that costs no copy.
mr::Failure Connection::lend_write_chunk(Call& call) noexcept {
    constexpr mr::Access access = mr::Access::remote_write;
    const Scatter& destination = call.request.destination;
    const std::size_t room = padded(call.request.max_result);
    mr::Loan& loan = call.write_chunk;
    if (destination.length() == 0) {
        return lender_->lend_buffer(loan, room, access, call.request.max_reply);
    }
    const bool lacks_pad = destination.length() < room;
    const bool in_dmabuf = call.request.destination_in_dmabuf;
    const bool pad = common_.settings.pad;
    if (lacks_pad && pad && !in_dmabuf) {
        return lender_->lend_buffer(loan, room, access);
    }
    // A dma-buf cannot be copied to a buffer with room for the pad, so a segment is kept for that.
    const mr::Terms terms{most_segments(call) - (lacks_pad && pad ? 1 : 0), true};
    if (const mr::Failure failure = in_dmabuf
                                        ? lender_->lend_dmabuf(loan, destination, access, terms)
                                        : lender_->lend(loan, destination, access, terms)) {
        return failure;
    }
    // The pad gets a segment of its own, as from Linux's client. A server that sends private data
    // is newer than that rule and is spared this, since a second key rules out remote invalidation.
    const bool add_pad = lacks_pad && (pad || !has_private_data_) && loan.in_place() &&
                         loan.segments() < most_segments(call);
    return add_pad ? lender_->lend_pad(loan) : mr::Failure();
}

// It has room for the eligible result too. NFS-Ganesha puts that here even if it has a Write chunk.
std::size_t Connection::reply_chunk_length(const Request& request,
                                           std::size_t segments) const noexcept {
    const mr::Settings& memory = common_.settings.memory;
    const std::size_t longest = std::min(longest_segment(memory), memory.max_payload + 4 * kib);
    return std::min(request.max_reply + padded(request.max_result), segments * longest);
}

XPRTRDMA_SIDE_PATH mr::Failure Connection::lend_reply_chunk(Call& call) noexcept {
    const std::size_t length = reply_chunk_length(call.request, most_segments(call));
    const mr::Failure failure =
        lender_->lend_buffer(call.reply_chunk, length, mr::Access::remote_write);
    call.reply_segments = static_cast<std::uint8_t>(reply_segments(call).size());
    return failure;
}

Scatter Connection::item_to_lend(const Request& request) const noexcept {
    const Extent& item = request.item;
    return request.message.slice(item.offset,
                                 common_.settings.pad ? padded(item.length) : item.length);
}

mr::Failure Connection::lend_for_call(Call& call, Form& form) noexcept {
    const Request& request = call.request;
    const Extent& item = request.item;
    if (request.item_in_dmabuf) {
        form = Form::reduced;
        return lend_dmabuf_item(call);
    }
    SegmentCounts segments{1, call.write_chunk.segments(), call.reply_segments};
    form = choose_form(thresholds_, request.message.length(), item, segments);
    if (form == Form::whole) {
        return {};
    }
    if (form == Form::reduced) {
        const mr::Failure failure = lender_->lend(call.read_chunk, item_to_lend(request),
                                                  mr::Access::remote_read, {most_segments(call)});
        // The header must still fit, now that the real number of segments is known.
        segments.read = call.read_chunk.segments();
        if (failure || choose_form(thresholds_, request.message.length(), item, segments) == form) {
            return failure;
        }
        lender_->take_back(call.read_chunk);
        call.read_chunk.return_buffer();
    }
    // One segment, however long: illumos reads only the first at position zero.
    form = Form::position_zero;
    return lender_->lend(call.read_chunk, request.message, mr::Access::remote_read, {1});
}

/// The rest of the call has to be inline: a long call is one segment, which would take a copy.
mr::Failure Connection::lend_dmabuf_item(Call& call) noexcept {
    const mr::Failure failure =
        lender_->lend_dmabuf(call.read_chunk, item_to_lend(call.request), mr::Access::remote_read,
                             {most_segments(call)});
    if (!failure && send_length(call, Form::reduced) > thresholds_.call) {
        return {mr::Failure::Cause::not_copyable, EINVAL, call.request.item.length};
    }
    return failure;
}

void Connection::post_loans(Call& call, Form form) noexcept {
    std::size_t keys = mr::Lender::post(call.read_chunk, *sends_);
    keys += mr::Lender::post(call.write_chunk, *sends_);
    keys += mr::Lender::post(call.reply_chunk, *sends_);
    XPRTRDMA_PROBE(map, call.request.xid, keys);

    call.history.long_call_by_default = form == Form::position_zero && !has_private_data_;
    call.live_keys = static_cast<std::uint8_t>(keys);
    counters_.registrations += keys;
    counters_.read_chunks += form == Form::reduced ? 1 : 0;
    counters_.long_calls += form == Form::position_zero ? 1 : 0;
    counters_.write_chunks += call.write_chunk.segments() > 0 ? 1U : 0U;
    counters_.reply_chunks += call.reply_chunk.segments() > 0 ? 1U : 0U;
}

void Connection::encode(const Call& call, Form form, std::byte* start) noexcept {
    const Request& request = call.request;
    HeaderWriter out(start, request.xid, slots_,
                     form == Form::position_zero ? Proc::nomsg : Proc::msg);
    if (call.has_chunks) {
        encode_chunks(call, form, out);
    } else {
        out.no_chunks();
    }

    if (form == Form::whole) {
        request.message.copy_to(out.end());
        counters_.copied_bytes += request.item.length;
    } else if (form == Form::reduced) {
        // The item's pad leaves with it; what follows stays inline (RFC 8166 §3.4.5).
        const std::size_t rest = request.item.offset + padded(request.item.length);
        std::byte* const end = request.message.slice(0, request.item.offset).copy_to(out.end());
        request.message.slice(rest, request.message.length() - rest).copy_to(end);
    }
}

void Connection::encode_chunks(const Call& call, Form form, HeaderWriter& out) noexcept {
    const auto position =
        static_cast<std::uint32_t>(form == Form::reduced ? call.request.item.offset : 0);
    for (const mr::Mw& mw : call.read_chunk.mws()) {
        out.read_segment(position, segment_of(mw));
        counters_.read_chunk_bytes += mw.pages().length;
    }
    out.none();
    if (call.write_chunk.segments() > 0) {
        out.chunk(call.write_chunk.segments());
        for (const mr::Mw& mw : call.write_chunk.mws()) {
            out.segment(segment_of(mw));
        }
    }
    out.none();
    if (call.reply_chunk.segments() > 0) {
        encode_reply_chunk(call, out);
    } else {
        out.none();
    }
}

XPRTRDMA_SIDE_PATH void Connection::encode_reply_chunk(const Call& call,
                                                       HeaderWriter& out) const noexcept {
    out.chunk(call.reply_segments);
    for (const Segment& segment : reply_segments(call)) {
        out.segment(segment);
    }
}

void Connection::take_back(Call& call) noexcept {
    lender_->take_back(call.read_chunk);
    lender_->take_back(call.write_chunk);
    lender_->take_back(call.reply_chunk);
}

void Connection::release(Call& call) noexcept {
    if (call.has_chunks) {
        if (call.request.staging != nullptr && call.request.staging->replied) {
            hand_back_buffers(call);
        }
        call.read_chunk.return_buffer();
        call.write_chunk.return_buffer();
        call.reply_chunk.return_buffer();
    }
    if (call.received != nullptr) {
        receives_->give_back(*std::exchange(call.received, nullptr));
    }
    call.connection = nullptr;
}

}  // namespace xprtrdma::xprt
