// How a received message is checked, and how its call passes the fence.

#include <cerrno>
#include <functional>

#include "base/probe.hpp"
#include "xprt/requester/connection.hpp"

namespace xprtrdma::xprt {
namespace {

void explain_error(const Header& header, Call& call) {
    if (header.error == RdmaError::version) {
        call.outcome.fault.set(EPROTO,
                               "call refused: the server speaks RPC-over-RDMA versions %u to %u, "
                               "and this library speaks version 1",
                               header.lowest_version, header.highest_version);
        return;
    }
    const Request& request = call.request;
    const bool several = call.has_several_segments();
    const bool too_few = call.has_short_reply_chunk();
    if (call.history.segments == SegmentLimit::usual && (several || too_few)) {
        call.history.segments = too_few ? SegmentLimit::several : SegmentLimit::single;
        call.outcome.kind = Outcome::Kind::segments_refused;
    }
    call.outcome.fault.set(
        EMSGSIZE,
        "the server answered ERR_CHUNK to a call of %s with room for a reply of %s; if the reply "
        "is longer, raise maxreply, otherwise send less than the server's limit%s%s",
        SizeText(request.message.length()).c_str(),
        SizeText(request.max_reply + request.max_result).c_str(),
        several ? "; if it takes one segment in a chunk, use maxreply=1m and buffers in one piece"
                : "",
        no_answer_remedy(call.history));
}

}  // namespace

void Connection::take_completions(bool spinning) noexcept {
    for (std::size_t count = completions_.size(); count == completions_.size();) {
        count = queue_pair_->poll(completions_, spinning);
        for (const Completion& completion : std::span(completions_).first(count)) {
            if (state_ == State::broken) {
                return;
            }
            if (completion.queue == Completion::Queue::receive) {
                receive(completion);
            } else {
                sends_->retire(completion.id);
            }
        }
    }
}

void Connection::receive(const Completion& completion) noexcept {
    mr::Block& block = receives_->filled(completion);
    const MutableBytes message = block.message();
    Header header;
    const Parsed parsed = parse_header(message, header);

    // The two directions have separate XIDs, so the direction comes first (RFC 8167 §2.4).
    const bool callback = parsed == Parsed::ok && is_callback(header, message);
    const bool has_lists = header.proc == Proc::msg || header.proc == Proc::nomsg;
    const bool reply =
        !callback && (parsed == Parsed::ok || (parsed == Parsed::malformed && has_lists));
    Call* call = reply ? calls_.find(header.xid) : nullptr;
    if (call != nullptr && (call->connection != this || call->state != Call::State::sent)) {
        call = nullptr;
    }
    if (completion.invalidated) {
        note_invalidation(call, completion.key);
    }

    if (call != nullptr && state_ != State::broken) {
        call->received = &block;
        call->counters = &counters_;
        accept_reply(sent_.remove(*call), parsed, header, message);
        if (call->live_keys == 0 || leaves_keys_to_thread(*call)) {
            finish(*call);
        } else {
            call->state = Call::State::replied;
            replied_.push_back(*call);
        }
    } else if (!callback || !keep_callback(block)) {
        ++(reply ? counters_.unknown_xids : counters_.dropped_messages);
        log_.say(Level::debug, "dropped a message of %zu bytes with XID %#x", message.size(),
                 header.xid);
        receives_->give_back(block);
    }
}

void Connection::note_invalidation(Call* call, std::uint32_t key) noexcept {
    if (call != nullptr && (lender_->invalidated(call->loans.write, key) ||
                            lender_->invalidated(call->loans.read, key) ||
                            lender_->invalidated(call->loans.reply, key))) {
        --call->live_keys;
        ++counters_.remote_invalidations;
        return;
    }
    // The connection must end, or the call that owns that key would invalidate it a second time.
    ++counters_.bad_replies;
    broken_by().set(EPROTO,
                    "the server invalidated key %#x, which its message had no right to; "
                    "try noremoteinv",
                    key);
}

void Connection::accept_reply(Call& call, Parsed parsed, const Header& header,
                              MutableBytes message) noexcept {
    XPRTRDMA_PROBE(reply, header.xid, message.size());
    if (parsed == Parsed::ok) {
        ++counters_.replies;
        answered_ = true;
        // A grant of 0 is forbidden, and would stop the connection for good.
        credits_ = std::clamp(header.credit, 1U, slots_);
    }
    if (call.abandoned) {
        return;
    }
    if (parsed != Parsed::ok) {
        return call.reject_reply("its chunk lists are malformed");
    }
    if (header.proc == Proc::error) {
        ++counters_.rdma_errors;
        return explain_error(header, call);
    }
    if (call.history.segments != SegmentLimit::usual) {
        common_.single_segments = call.history.segments == SegmentLimit::single;
    }
    call.outcome.reply = message.subspan(header.size);
    call.long_reply = 0;
    if (header.size > min_header_size || header.proc == Proc::nomsg) {
        check_chunks(call, header);
    }
}

void Connection::check_chunks(Call& call, const Header& header) noexcept {
    if (header.reads.size() > 0 || header.write_chunks > 1) {
        return call.reject_reply("it has a Read list or a second Write chunk");
    }
    const Written placed = bytes_written(header.first_write, call.loans.write.mws(), segment_of);
    const Written long_reply = header.reply ? check_reply_chunk(call, header) : Written{};
    if (placed.flaw != nullptr || long_reply.flaw != nullptr) {
        return call.reject_reply(placed.flaw != nullptr ? placed.flaw : long_reply.flaw);
    }
    if ((long_reply.bytes > 0) != (header.proc == Proc::nomsg)) {
        return call.reject_reply("its type contradicts its Reply chunk");
    }
    call.outcome.placed = placed.bytes;
    call.long_reply = long_reply.bytes;
}

XPRTRDMA_SIDE_PATH Written Connection::check_reply_chunk(const Call& call,
                                                         const Header& header) const noexcept {
    return bytes_written(header.reply, reply_segments(call), std::identity());
}

/// Whether the call's own thread can take back every key that its reply has left live.
XPRTRDMA_SIDE_PATH bool Connection::leaves_keys_to_thread(const Call& call) const noexcept {
    const mr::Loans& loans = call.loans;
    return call.request.staged && !call.outcome.fault &&
           call.live_keys ==
               std::ranges::count_if(std::array{&loans.read, &loans.write, &loans.reply},
                                     [&](auto* loan) { return lender_->unpinning_revokes(*loan); });
}

/// Takes back the keys that replies left live, and finishes the calls for which that is done.
XPRTRDMA_SIDE_PATH void Connection::unmap_replied() noexcept {
    while (!unmapping_.empty() && sends_->retired(unmapping_.front().fence)) {
        finish(unmapping_.pop_front());
    }
    bool staged = false;
    while (!replied_.empty() && sends_->has_room()) {
        Call& call = replied_.front();
        const mr::Unmapped unmapped = std::max({mr::Lender::unmap(call.loans.read, *sends_),
                                                mr::Lender::unmap(call.loans.write, *sends_),
                                                mr::Lender::unmap(call.loans.reply, *sends_)});
        if (unmapped == mr::Unmapped::refused) {
            broken_by().set(EIO, "%s refused to deregister memory", device_name());
            return;
        }
        replied_.remove(call);
        if (unmapped == mr::Unmapped::now) {
            finish(call);
        } else {
            call.state = Call::State::unmapping;
            call.fence = sends_->staged();
            unmapping_.push_back(call);
            staged = true;
        }
    }
    if (staged) {
        // One completion serves every invalidation of this batch.
        sends_->signal();
    }
}

// The connection has taken back all that it is going to. That is the fence, unless a staged call
// keeps a region for its own thread to deregister.
void Connection::finish(Call& call) noexcept {
    calls_.finish(call);
    if (!call.has_chunks) {
        return call.pass_fence();
    }
    mr::Loans& loans = call.loans;
    const bool staged = call.request.staged && !call.outcome.fault;
    if (staged) {
        lender_->keep_region(loans.read);
        lender_->keep_region(loans.write);
        lender_->keep_region(loans.reply);
    }
    take_back(call);
    if (!call.outcome.fault && !call.abandoned) {
        collect(call);
    }
    if (staged && (loans.any_pinned() || loans.any_buffer())) {
        memory_.bind(loans, *device_);
        if (loans.any_pinned() || call.to_copy > mr::longest_locked_copy) {
            call.state = Call::State::finishing;
            return;
        }
    }
    call.pass_fence();
}

/// Notes where the peer has put the reply and its result, and what has to be copied from there.
void Connection::collect(Call& call) noexcept {
    Outcome& outcome = call.outcome;
    const std::size_t placed = std::min(outcome.placed, call.request.max_result);
    counters_.placed_bytes += placed;
    if (const MutableBytes buffer = call.loans.write.buffer(); !buffer.empty()) {
        call.exposed = domain().exposes_buffers();
        outcome.result_buffer = buffer;
        call.to_copy = call.request.destination.length() > 0 || call.exposed ? placed : 0;
        counters_.copied_bytes += call.to_copy;
    }
    if (call.long_reply == 0) {
        return;
    }
    ++counters_.long_replies;
    counters_.long_reply_bytes += call.long_reply;
    mr::Loan& loan = call.loans.reply;
    outcome.reply = loan.buffer().first(call.long_reply);
    call.exposed = domain().exposes_buffers();
    if (call.long_reply <= call.received->memory.size() && !loan.registration()) {
        // A short reply moves to the receive buffer that announced it, so that its large buffer,
        // still registered, is free for the next call before this one completes.
        std::memcpy(call.received->memory.data(), outcome.reply.data(), call.long_reply);
        outcome.reply = call.received->memory.first(call.long_reply);
        loan.return_buffer();
    } else if (call.exposed) {
        call.to_copy += call.long_reply;
    }
}

}  // namespace xprtrdma::xprt
