// What becomes of a call, from libnfs's first write of it until its reply is ready to be read.

#include "rpc/libnfs/channel.hpp"

namespace xprtrdma::libnfs {
namespace {

using namespace std::chrono_literals;

/// libnfs resends as soon as it has reconnected, so it no longer wants a call parked for this long.
constexpr Duration parking_limit = 10s;
/// How often libnfs 6 looks for calls that have timed out.
constexpr Duration timeout_scan = 1s;

Time after(Time now, Duration timeout) noexcept {
    return timeout > Duration::zero() ? now + timeout : never;
}

}  // namespace

rpc::History Channel::first_history() const noexcept {
    return {.deadline =
                options_.transport.hard ? never : rpc::Client::now() + options_.soft_limit()};
}

void Channel::accept(const Scatter& message, Duration timeout) {
    const CallHeader header(message);
    Pdu* known = by_xid_.find(header.xid);
    if (known == nullptr) {
        known = &allocate();
        known->header.xid = header.xid;
        by_xid_.insert(*known);
    }
    Pdu& pdu = *known;
    if (pdu.state != PduState::idle) {
        accept_again(pdu, rpc::Client::now(), timeout);
        return;
    }
    while (!end_of_file_due_ && !parked_.empty() &&
           rpc::Client::now() > parked_.front().parked_at + parking_limit) {
        retire(parked_.front());
    }

    pdu.header = header;
    // With a hint, libnfs says when it has given up on the call.
    pdu.stale_at = pdu.hint.state == Hint::State::none ? after(rpc::Client::now(), timeout) : never;
    apply(pdu, PduEvent::write);
    try {
        if (!client_ && !shut_) {
            // A child could not make a transport. libnfs writes the call again once it has one.
            lose(pdu);
            return retire(pdu);
        }
        gss_.start(header, message, pdu.gss);
        if (client_) {
            pdu.history = first_history();
            copied_ +=
                pdu.take_call(message, filter_, header.numbered() && gss_.can_sign(), *client_);
        }
    } catch (...) {
        report_failure(options_);
        fail(pdu);
    }
}

/// libnfs has written a call that the channel has already.
void Channel::accept_again(Pdu& pdu, Time now, Duration timeout) noexcept {
    // libnfs restarts its timer when it resends after a timeout, but not after a reconnect.
    const bool reconnected = pdu.state == PduState::orphaned || pdu.state == PduState::lost ||
                             pdu.state == PduState::held;
    if (pdu.hint.state == Hint::State::none) {
        pdu.stale_at =
            reconnected ? std::max(pdu.stale_at, now + timeout_scan) : after(now, timeout);
    }
    apply(pdu, PduEvent::write);
}

XPRTRDMA_SIDE_PATH void Channel::submit_queued() noexcept {
    if (queued_.empty()) {
        return;
    }
    std::optional<rpc::Client::Use> use;
    if (client_) {
        use.emplace(*client_, std::nothrow);
    }
    withdraw_stale();
    while (!queued_.empty() && submit(queued_.front())) {
    }
    if (client_) {
        client_->flush();
        first_stale_ = client_->any_queued() ? first_stale_ : never;
    }
}

/// Whether a call has to wait for others to finish. It never waits for calls that are parked,
/// because libnfs may not come back to those.
bool Channel::must_wait(const Pdu& pdu) const noexcept {
    // One connection keeps calls in order, and several do not.
    if (pdu.header.numbered() && options_.nconnect > 1 && !in_transport_.empty() &&
        gss_.window_full(in_transport_.front().gss)) {
        return true;
    }
    return pdu.buffer_needed() > 0 && !buffers_.has_room(pdu.buffer_needed()) &&
           !(in_transport_.empty() && ready_.empty());
}

/// Returns false if the call stays queued.
bool Channel::submit(Pdu& pdu) noexcept {
    if ((pdu.stale_at != never && rpc::Client::now() >= pdu.stale_at) || (!client_ && !shut_)) {
        lose(pdu);
        return true;
    }
    try {
        if (!client_) {
            throw Error(ESHUTDOWN, "cannot make a call: the context has been detached");
        }
        // The call may have been admitted before a fork.
        filter_.check_owner(pdu.header.xid, pdu.admitted);
        if (must_wait(pdu)) {
            return false;
        }
        if (const std::size_t length = pdu.buffer_needed(); length > 0) {
            buffers_.take(pdu.buffer, length);
        }
        xprtrdma_call call = pdu.call(gss_, *client_);
        call.flags = XPRTRDMA_MORE;
        call.context = &pdu;
        call.done = [](void* context, const xprtrdma_reply* reply) {
            auto& done = *static_cast<Pdu*>(context);
            done.channel.complete(done, *reply);
        };
        pdu.pending = client_->submit(call, rpc::Resend::upper, pdu.history);
        if (!pdu.pending) {
            return false;
        }
        if (pdu.header.numbered()) {
            gss_.spend(pdu.gss);
        }
        pdu.admitted.begin_try(pdu.header.xid);
        apply(pdu, PduEvent::submit);
        first_stale_ = std::min(first_stale_, pdu.stale_at);
    } catch (...) {
        report_failure(options_);
        fail(pdu);
    }
    return true;
}

// Without hints, nothing tells us that a call has timed out. One that is still unsent by then must
// not reach the server later, where it could undo what the application has done since. So it is
// treated as lost, and libnfs sends it again if it does still want it.
void Channel::withdraw_stale() noexcept {
    const Time now = first_stale_ != never ? rpc::Client::now() : Time();
    if (now < first_stale_) {
        return;
    }
    first_stale_ = never;
    for (auto next = in_transport_.begin(); next != in_transport_.end();) {
        Pdu& pdu = *next++;
        if (!pdu.pending.queued()) {
            continue;
        }
        if (now < pdu.stale_at) {
            first_stale_ = std::min(first_stale_, pdu.stale_at);
        } else {
            recall(pdu);
        }
    }
}

XPRTRDMA_FAST_PATH void Channel::complete(Pdu& pdu, const xprtrdma_reply& reply) noexcept {
    pdu.history = pdu.pending.history();
    pdu.admitted.end_try(pdu.header.xid, pdu.pending.sent());
    if (!in_transport(pdu.state)) {
        return;  // The channel itself is cancelling it.
    }
    try {
        conclude(pdu, reply);
    } catch (...) {
        report_failure(options_);
        fail(pdu);
    }
}

void Channel::conclude(Pdu& pdu, const xprtrdma_reply& reply) {
    if (reply.error == 0 && client_) {
        if (pdu.header.protection == Protection::control && reply.results > 0) {
            const Bytes message(static_cast<const std::byte*>(reply.message), reply.length);
            gss_.note_window(message.subspan(reply.results));
        }
        if (pdu.take_reply(reply, filter_, *client_)) {
            return apply(pdu, PduEvent::reply);
        }
        pdu.history = first_history();
        apply(pdu, PduEvent::advance);
        return;
    }
    if (pdu.pending.handed_back() && client_) {
        lose(pdu);
        return;
    }
    rpc::last_error().set(reply.error != 0 ? reply.error : ECANCELED, "%s", reply.error_text);
    fail(pdu);
}

/// An end of file is the only way to make libnfs send a call again.
void Channel::lose(Pdu& pdu) noexcept {
    apply(pdu, PduEvent::lose);
    end_of_file_due_ = true;
    notifier_->notify();
}

/// Takes a call back from the transport, which passes the fence, and counts it as lost.
void Channel::recall(Pdu& pdu) noexcept {
    const std::uint32_t xid = pdu.sent_xid();
    // The state changes first, so that complete() ignores the cancellation.
    lose(pdu);
    cancel(xid);
}

/// Fails the call with this thread's last error.
void Channel::fail(Pdu& pdu) noexcept {
    pdu.take_failure(rpc::last_error().code());
    apply(pdu, PduEvent::reply);
}

}  // namespace xprtrdma::libnfs
