// What becomes of a call's reply, from the fence until the upper layer is told.

#include "xprt/requester/call.hpp"

#include <cerrno>

#include "base/probe.hpp"
#include "base/rpc_message.hpp"

namespace xprtrdma::xprt {
namespace {

/// Returns `size` bytes of `room`. If there is no memory for that, it sets `fault` and returns
/// none.
MutableBytes take_room(std::vector<std::byte>& room, std::size_t size, Fault& fault) noexcept {
    try {
        if (room.size() < size) {
            room.resize(size);
        }
        return MutableBytes(room).first(size);
    } catch (const std::bad_alloc&) {
        fault.capture();
        return {};
    }
}

}  // namespace

void Call::pass_fence() noexcept {
    XPRTRDMA_PROBE(unmap, request.xid, outcome.placed);
    counters->local_invalidations += std::exchange(live_keys, 0);
    state = State::done;
}

XPRTRDMA_SIDE_PATH void Call::copy_out(ReplyCopy& room) noexcept {
    if (std::exchange(to_copy, 0) == 0) {
        return;
    }
    if (exposed && has_reply_in_pool()) {
        copy_reply(room);
    }
    const MutableBytes buffer = loans.write.buffer();
    const std::size_t placed = std::min(outcome.placed, request.max_result);
    if (buffer.empty() || placed == 0) {
        return;
    }
    if (request.destination.length() > 0) {
        request.destination.slice(0, placed).fill_from(buffer.data());
    } else if (exposed) {
        const std::size_t headroom = request.max_reply;
        outcome.result_buffer =
            take_room(room.result, headroom + padded(placed) + outcome.reply.size(), outcome.fault);
        if (!outcome.fault) {
            std::memcpy(&outcome.result_buffer[headroom], &buffer[headroom], placed);
        }
    }
}

void Call::copy_reply(ReplyCopy& room) noexcept {
    const Bytes reply = outcome.reply;
    const MutableBytes target = take_room(room.reply, padded(reply.size()), outcome.fault);
    if (!target.empty()) {
        std::memcpy(target.data(), reply.data(), reply.size());
        outcome.reply = target.first(reply.size());
    }
}

void Call::read_reply(ReplyCopy& room) noexcept {
    if (to_copy > 0) {
        copy_out(room);
    }
    const Bytes reply = outcome.reply;
    if (!outcome.fault && (reply.size() < 8 || load32(reply.data()) != request.xid ||
                           load32(&reply[4]) != rpc_message::reply)) {
        reject_reply("it holds no RPC reply with that XID");
    }
}

void Call::reject_reply(const char* why) noexcept {
    ++counters->bad_replies;
    outcome.fault.set(EPROTO, "the server's reply to XID %#x cannot be used: %s", request.xid, why);
}

}  // namespace xprtrdma::xprt
