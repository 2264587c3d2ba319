// How a call becomes loans, a transport header and a Send.

#include "base/probe.hpp"
#include "xprt/requester/connection.hpp"
#include "xprt/wire/private_data.hpp"

namespace xprtrdma::xprt {
namespace {

static_assert(header_size(mr::max_segments, mr::max_segments, mr::max_segments) <= min_inline_size,
              "a long call must fit whatever the peer's threshold");

}  // namespace

Connection::Sent Connection::send(Call& call, List<Call>& queue) noexcept {
    if (!sends_->has_room()) [[unlikely]] {
        ++counters_.full_send_queues;
        return Sent::later;
    }
    // A reply that finds no receive ends the connection (RFC 8166 §3.3.1).
    if (!receives_->ensure(sent_.size() + 1 + common_.callback_credits)) [[unlikely]] {
        return Sent::no_memory;
    }
    mr::Block* block = sends_->take();
    if (block == nullptr) [[unlikely]] {
        return Sent::no_memory;
    }
    call.connection = this;
    const Request& request = call.request;
    call.live_keys = 0;
    call.has_chunks = !needs_no_chunk(thresholds_, request.message.length(), request.max_reply,
                                      request.max_result);
    const std::optional<Form> form = call.has_chunks ? lend(call) : Form::whole;
    if (!form) [[unlikely]] {
        take_back(call);
        release(call);
        sends_->give_back(*block);
        return Sent::no_memory;
    }
    const std::size_t length = encode(call, *form, block->memory.data());
    sends_->send(*block, length);
    XPRTRDMA_PROBE(send, call.request.xid, length);

    ++(std::exchange(call.outcome.sent, true) ? counters_.resends : counters_.calls);
    call.state = Call::State::sent;
    sent_.push_back(queue.remove(call));
    counters_.in_flight_sum += sent_.size();
    counters_.queued_sum += queue.size();
    return Sent::yes;
}

std::optional<Form> Connection::lend(Call& call) noexcept {
    const std::optional<Form> form = lend_for_reply(call) ? lend_for_call(call) : std::nullopt;
    if (form) {
        post_loans(call, *form);
    }
    return form;
}

bool Connection::lend_for_reply(Call& call) noexcept {
    const Request& request = call.request;
    call.reply_segments = 0;
    if (!needs_write_chunk(thresholds_, request.max_reply, request.max_result)) {
        return !needs_reply_chunk(thresholds_, request.max_reply, 0) || lend_reply_chunk(call);
    }
    // Linux's client never offers both chunks, so they are offered only where that saves a copy.
    if (request.destination.length() == 0 && needs_reply_chunk(thresholds_, request.max_reply, 1)) {
        return lend_reply_chunk(call);
    }
    return lend_write_chunk(call) &&
           (!needs_reply_chunk(thresholds_, request.max_reply, call.write_chunk.segments()) ||
            lend_reply_chunk(call));
}

// RFC 8166 §3.4.6.2 forbids a server to write the XDR pad, but older servers do. They are left room
// for it wherever that costs no copy.
bool Connection::lend_write_chunk(Call& call) noexcept {
    constexpr mr::Access access = mr::Access::remote_write;
    const Scatter& destination = call.request.destination;
    const std::size_t room = padded(call.request.max_result);
    mr::Loan& loan = call.write_chunk;
    if (destination.length() == 0) {
        return lender_->lend_buffer(loan, room, access, call.request.max_reply);
    }
    const bool lacks_pad = destination.length() < room;
    if (lacks_pad && common_.settings.pad) {
        return lender_->lend_buffer(loan, room, access);
    }
    if (!lender_->lend(loan, destination, access, {most_segments(call), true})) {
        return false;
    }
    // The pad gets a segment of its own, as from Linux's client. A server that sends private data
    // is newer than that rule and is spared this, since a second key rules out remote invalidation.
    const bool add_pad =
        lacks_pad && !has_private_data_ && loan.in_place() && loan.segments() < most_segments(call);
    return !add_pad || lender_->lend_pad(loan);
}

// It has room for the eligible result too. NFS-Ganesha puts that here even if it has a Write chunk.
bool Connection::lend_reply_chunk(Call& call) noexcept {
    const mr::Settings& memory = common_.settings.memory;
    const std::size_t longest = std::min(longest_segment(memory), memory.max_payload + 4 * kib);
    const std::size_t length = std::min(call.request.max_reply + padded(call.request.max_result),
                                        most_segments(call) * longest);
    const bool lent = lender_->lend_buffer(call.reply_chunk, length, mr::Access::remote_write);
    call.reply_segments = static_cast<std::uint8_t>(reply_segments(call).size());
    return lent;
}

std::optional<Form> Connection::lend_for_call(Call& call) noexcept {
    const Request& request = call.request;
    const Extent& item = request.item;
    SegmentCounts segments{1, call.write_chunk.segments(), call.reply_segments};
    const Form form = choose_form(thresholds_, request.message.length(), item, segments);
    if (form == Form::whole) {
        return form;
    }
    if (form == Form::reduced) {
        const std::size_t length = common_.settings.pad ? padded(item.length) : item.length;
        if (!lender_->lend(call.read_chunk, request.message.slice(item.offset, length),
                           mr::Access::remote_read, {most_segments(call)})) {
            return std::nullopt;
        }
        segments.read = call.read_chunk.segments();
        if (choose_form(thresholds_, request.message.length(), item, segments) == form) {
            return form;
        }
        lender_->take_back(call.read_chunk);
        call.read_chunk.return_buffer();
    }
    // One segment, however long: illumos reads only the first at position zero.
    if (!lender_->lend(call.read_chunk, request.message, mr::Access::remote_read, {1})) {
        return std::nullopt;
    }
    return Form::position_zero;
}

void Connection::post_loans(Call& call, Form form) noexcept {
    const std::size_t keys =
        call.read_chunk.segments() + call.write_chunk.segments() + call.reply_chunk.segments();
    lender_->post(call.read_chunk, *sends_);
    lender_->post(call.write_chunk, *sends_);
    lender_->post(call.reply_chunk, *sends_);
    XPRTRDMA_PROBE(map, call.request.xid, keys);

    call.history.long_call_by_default = form == Form::position_zero && !has_private_data_;
    call.live_keys = static_cast<std::uint8_t>(keys);
    counters_.registrations += keys;
    counters_.read_chunks += form == Form::reduced ? 1 : 0;
    counters_.long_calls += form == Form::position_zero ? 1 : 0;
    counters_.write_chunks += call.write_chunk.segments() > 0 ? 1U : 0U;
    counters_.reply_chunks += call.reply_chunk.segments() > 0 ? 1U : 0U;
}

std::size_t Connection::encode(const Call& call, Form form, std::byte* start) noexcept {
    const Request& request = call.request;
    HeaderWriter out(start, request.xid, slots_,
                     form == Form::position_zero ? Proc::nomsg : Proc::msg);
    if (call.has_chunks) {
        encode_chunks(call, form, out);
    } else {
        out.no_chunks();
    }

    std::byte* end = out.end();
    if (form == Form::whole) {
        end = request.message.copy_to(end);
        counters_.copied_bytes += request.item.length;
    } else if (form == Form::reduced) {
        // The item's pad leaves with it; what follows stays inline (RFC 8166 §3.4.5).
        const std::size_t rest = request.item.offset + padded(request.item.length);
        end = request.message.slice(0, request.item.offset).copy_to(end);
        end = request.message.slice(rest, request.message.length() - rest).copy_to(end);
    }
    return static_cast<std::size_t>(end - start);
}

void Connection::encode_chunks(const Call& call, Form form, HeaderWriter& out) noexcept {
    const auto position =
        static_cast<std::uint32_t>(form == Form::reduced ? call.request.item.offset : 0);
    for (const mr::Mw& mw : call.read_chunk.mws()) {
        out.read_segment(position, segment_of(mw));
        counters_.read_chunk_bytes += mw.memory().size();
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

void Connection::encode_reply_chunk(const Call& call, HeaderWriter& out) const noexcept {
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
