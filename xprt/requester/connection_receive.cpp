// How a received message is checked, and how its call passes the fence.

#include <cerrno>
#include <functional>

#include "base/probe.hpp"
#include "base/rpc_message.hpp"
#include "xprt/requester/connection.hpp"

namespace xprtrdma::xprt {
namespace {

bool is_reply_to(Bytes message, std::uint32_t xid) {
    return message.size() >= 8 && load32(message.data()) == xid &&
           load32(&message[4]) == rpc_message::reply;
}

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
        accept_reply(sent_.remove(*call), parsed, header, message);
        if (call->has_chunks && call->request.staging != nullptr && !call->outcome.fault) {
            hand_back_regions(*call);
        }
        if (call->live_keys == 0) {
            // It has no key of its own, or the reply itself invalidated the only one.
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
    if (call != nullptr && (lender_->invalidated(call->write_chunk, key) ||
                            lender_->invalidated(call->read_chunk, key) ||
                            lender_->invalidated(call->reply_chunk, key))) {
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
        return reject_reply(call, "its chunk lists are malformed");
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
        return reject_reply(call, "it has a Read list or a second Write chunk");
    }
    const Written placed = bytes_written(header.first_write, call.write_chunk.mws(), segment_of);
    const Written long_reply = header.reply ? check_reply_chunk(call, header) : Written{};
    if (placed.flaw != nullptr || long_reply.flaw != nullptr) {
        return reject_reply(call, placed.flaw != nullptr ? placed.flaw : long_reply.flaw);
    }
    if ((long_reply.bytes > 0) != (header.proc == Proc::nomsg)) {
        return reject_reply(call, "its type contradicts its Reply chunk");
    }
    call.outcome.placed = placed.bytes;
    call.long_reply = long_reply.bytes;
}

XPRTRDMA_SIDE_PATH Written Connection::check_reply_chunk(const Call& call,
                                                         const Header& header) const noexcept {
    return bytes_written(header.reply, reply_segments(call), std::identity());
}

void Connection::reject_reply(Call& call, const char* why) noexcept {
    ++counters_.bad_replies;
    call.outcome.fault.set(EPROTO, "the server's reply to XID %#x cannot be used: %s",
                           call.request.xid, why);
}

/// Takes back the keys that replies left live, and finishes the calls for which that is done.
XPRTRDMA_SIDE_PATH void Connection::unmap_replied() noexcept {
    while (!unmapping_.empty() && sends_->retired(unmapping_.front().fence)) {
        finish(unmapping_.pop_front());
    }
    bool staged = false;
    while (!replied_.empty() && sends_->has_room()) {
        Call& call = replied_.front();
        std::uint64_t& count = counters_.local_invalidations;
        const mr::Unmapped unmapped =
            std::max({mr::Lender::unmap(call.read_chunk, *sends_, count),
                      mr::Lender::unmap(call.write_chunk, *sends_, count),
                      mr::Lender::unmap(call.reply_chunk, *sends_, count)});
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

// The call is past the fence: only now are the bytes that the peer wrote read.
void Connection::finish(Call& call) noexcept {
    Outcome& outcome = call.outcome;
    XPRTRDMA_PROBE(unmap, call.request.xid, outcome.placed);
    calls_.finish(call);
    if (call.has_chunks) {
        take_back(call);
    }
    if (outcome.fault || call.abandoned) {
        return;
    }
    if (call.has_chunks) {
        collect(call);
    }
    if (!is_reply_to(outcome.reply, call.request.xid)) {
        reject_reply(call, "it holds no RPC reply with that XID");
    }
}

/// Moves what the peer wrote into pool buffers to where the upper layer expects it.
void Connection::collect(Call& call) noexcept {
    Outcome& outcome = call.outcome;
    const Scatter& destination = call.request.destination;
    const MutableBytes buffer = call.write_chunk.buffer();
    const std::size_t placed = std::min(outcome.placed, call.request.max_result);
    counters_.placed_bytes += placed;
    if (destination.length() == 0) {
        outcome.result_buffer = buffer;
    } else if (!buffer.empty()) {
        if (mr::Staging* const staging = call.request.staging) {
            staging->result = buffer.data();
            staging->destination = {static_cast<std::byte*>(destination.parts()[0].iov_base),
                                    placed};
        } else {
            destination.slice(0, placed).fill_from(buffer.data());
        }
        counters_.copied_bytes += placed;
    }
    if (call.long_reply > 0) {
        ++counters_.long_replies;
        counters_.long_reply_bytes += call.long_reply;
        outcome.reply = call.reply_chunk.buffer().first(call.long_reply);
        if (call.long_reply <= call.received->memory.size()) {
            // A short reply moves to the receive buffer that announced it, so that its large
            // buffer, still registered, is free for the next call before this one completes.
            std::memcpy(call.received->memory.data(), outcome.reply.data(), call.long_reply);
            outcome.reply = call.received->memory.first(call.long_reply);
            call.reply_chunk.return_buffer();
        }
    }
}

}  // namespace xprtrdma::xprt
