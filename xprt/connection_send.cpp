// How a call becomes loans, a transport header and a Send.

#include "base/probe.hpp"
#include "xprt/connection.hpp"
#include "xprt/private_data.hpp"

namespace xprtrdma::xprt {
namespace {

static_assert(header_size(mr::max_segments, mr::max_segments, mr::max_segments) <= min_inline_size,
              "a long call must fit whatever the peer's threshold");

void write_chunk(HeaderWriter& out, const mr::Loan& loan) {
    out.chunk(loan.segments());
    for (const mr::Mw& mw : loan.mws()) {
        out.segment(segment_of(mw));
    }
}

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
    call.outcome.offered = false;
    call.live_keys = 0;
    call.has_chunks = !needs_no_chunk(thresholds_, request.message.length(), request.max_reply,
                                      request.destination.length());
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
    const std::size_t max_result = request.destination.length();
    call.outcome.offered = needs_write_chunk(thresholds_, request.max_reply, max_result);
    if (call.outcome.offered) {
        // The destination has no room for a pad, so a server that writes one gets a pool buffer.
        const bool lent =
            common_.settings.pad && max_result != padded(max_result)
                ? lender_->lend_buffer(call.write_chunk, padded(max_result),
                                       mr::Access::remote_write)
                : lender_->lend(call.write_chunk, request.destination, mr::Access::remote_write);
        if (!lent) {
            return false;
        }
    }
    return !needs_reply_chunk(thresholds_, request.max_reply, call.write_chunk.segments()) ||
           lender_->lend_buffer(call.reply_chunk, request.max_reply, mr::Access::remote_write);
}

std::optional<Form> Connection::lend_for_call(Call& call) noexcept {
    const Request& request = call.request;
    const Extent& item = request.item;
    SegmentCounts segments{1, call.write_chunk.segments(), call.reply_chunk.segments()};
    const Form form = choose_form(thresholds_, request.message.length(), item, segments);
    if (form == Form::whole) {
        return form;
    }
    if (form == Form::reduced) {
        const std::size_t length = common_.settings.pad ? padded(item.length) : item.length;
        if (!lender_->lend(call.read_chunk, request.message.slice(item.offset, length),
                           mr::Access::remote_read)) {
            return std::nullopt;
        }
        segments.read = call.read_chunk.segments();
        if (choose_form(thresholds_, request.message.length(), item, segments) == form) {
            return form;
        }
        lender_->take_back(call.read_chunk);
        call.read_chunk.return_buffer();
    }
    if (!lender_->lend(call.read_chunk, request.message, mr::Access::remote_read)) {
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
        write_chunk(out, call.write_chunk);
    }
    out.none();
    if (call.reply_chunk.segments() > 0) {
        write_chunk(out, call.reply_chunk);
    } else {
        out.none();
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
