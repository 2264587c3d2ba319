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
        header_size(call.loans.read.segments(), call.loans.write.segments(), call.reply_segments);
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
    if (!is_device_of(call.loans)) {
        memory_.clear(call.loans);
    }
    mr::Failure failure = call.has_chunks ? lend(call, form) : mr::Failure();
    memory_.clear(call.loans);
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

// Memory in one piece takes one segment. A wrong guess costs only time.
void Connection::reserve(Call& call) noexcept {
    const ChunkPlan plan = plan_for(call);
    const mr::Offer write = plan.write_chunk();
    const mr::Offer reply = plan.reply_chunk(write ? 1 : 0);
    const mr::Offer read = plan.read_chunk(plan.form({1, write ? 1U : 0U, reply ? 1U : 0U}));
    bool any = write && lender_->reserve(call.loans.write, write);
    any |= reply && lender_->reserve(call.loans.reply, reply);
    any |= read && lender_->reserve(call.loans.read, read);
    if (any) {
        memory_.bind(call.loans, *device_);
    }
}

mr::Failure Connection::lend(Call& call, Form& form) noexcept {
    const Request& request = call.request;
    // The call may be older than this connection, which need not lead to the same server.
    if (request.oversized > 0 && !has_private_data_) {
        return {mr::Failure::Cause::too_long_for_server, EMSGSIZE, request.oversized};
    }
    const ChunkPlan plan = plan_for(call);
    mr::Failure failure =
        memory_.registry().renew(request.message, request.destination, call.holds);
    failure = failure ? failure : lend_for_reply(call, plan);
    return failure ? failure : lend_for_call(call, plan, form);
}

mr::Failure Connection::lend_for_reply(Call& call, const ChunkPlan& plan) noexcept {
    mr::Loans& loans = call.loans;
    call.reply_segments = 0;
    mr::Failure failure = lender_->lend(loans.write, plan.write_chunk());
    if (!failure && plan.adds_pad_to(loans.write, has_private_data_)) {
        failure = lender_->lend_pad(loans.write);
    }
    if (const mr::Offer reply = plan.reply_chunk(loans.write.segments()); reply && !failure) {
        failure = lender_->lend(loans.reply, reply);
        count_reply_segments(call);
    }
    return failure;
}

XPRTRDMA_SIDE_PATH void Connection::count_reply_segments(Call& call) const noexcept {
    call.reply_segments = static_cast<std::uint8_t>(reply_segments(call).size());
}

mr::Failure Connection::lend_for_call(Call& call, const ChunkPlan& plan, Form& form) noexcept {
    mr::Loan& loan = call.loans.read;
    form = plan.form({1, call.loans.write.segments(), call.reply_segments});
    while (form != Form::whole) {
        // The header must still fit, now that the real number of segments is known.
        const mr::Failure failure = lender_->lend(loan, plan.read_chunk(form));
        if (failure || form == Form::position_zero || send_length(call, form) <= thresholds_.call) {
            return failure;
        }
        if (call.request.item_in_dmabuf) {
            // A long call is one segment, which would take a copy.
            return {mr::Failure::Cause::not_copyable, EINVAL, call.request.item.length};
        }
        lender_->take_back(loan);
        loan.return_buffer();
        form = Form::position_zero;
    }
    return {};
}

void Connection::post_loans(Call& call, Form form) noexcept {
    std::size_t keys = mr::Lender::post(call.loans.read, *sends_);
    keys += mr::Lender::post(call.loans.write, *sends_);
    keys += mr::Lender::post(call.loans.reply, *sends_);
    XPRTRDMA_PROBE(map, call.request.xid, keys);

    call.history.long_call_by_default = form == Form::position_zero && !has_private_data_;
    call.live_keys = static_cast<std::uint8_t>(keys);
    counters_.registrations += keys;
    counters_.read_chunks += form == Form::reduced ? 1 : 0;
    counters_.long_calls += form == Form::position_zero ? 1 : 0;
    counters_.write_chunks += call.loans.write.segments() > 0 ? 1U : 0U;
    counters_.reply_chunks += call.loans.reply.segments() > 0 ? 1U : 0U;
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
    for (const mr::Mw& mw : call.loans.read.mws()) {
        out.read_segment(position, segment_of(mw));
        counters_.read_chunk_bytes += mw.pages().length;
    }
    out.none();
    if (call.loans.write.segments() > 0) {
        out.chunk(call.loans.write.segments());
        for (const mr::Mw& mw : call.loans.write.mws()) {
            out.segment(segment_of(mw));
        }
    }
    out.none();
    if (call.loans.reply.segments() > 0) {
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
    lender_->take_back(call.loans.read);
    lender_->take_back(call.loans.write);
    lender_->take_back(call.loans.reply);
}

void Connection::release(Call& call) noexcept {
    if (call.has_chunks) {
        call.loans.read.return_buffer();
        call.loans.write.return_buffer();
        call.loans.reply.return_buffer();
    }
    detach(call);
}

void Connection::detach(Call& call) noexcept {
    if (call.received != nullptr) {
        receives_->give_back(*std::exchange(call.received, nullptr));
    }
    call.connection = nullptr;
}

}  // namespace xprtrdma::xprt
