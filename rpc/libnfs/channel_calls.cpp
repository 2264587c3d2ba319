// What becomes of a call, from libnfs's first sending of it until its reply is ready to be read.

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

void Channel::accept(const Scatter& message, Duration timeout) {
    const CallHeader header(message);
    const Time now = std::chrono::steady_clock::now();
    auto known = by_xid_.find(header.xid);
    if (known == by_xid_.end()) {
        known = by_xid_.emplace(header.xid, &allocate()).first;
    }
    Exchange& exchange = *known->second;
    if (exchange.list != nullptr || &exchange == replaying_) {
        repeat(exchange, now, timeout);
        return;
    }
    while (!lost_ && !parked_.empty() && now > parked_.front().parked_at + parking_limit) {
        retire(parked_.front());
    }

    exchange.header = header;
    exchange.awaited = true;
    exchange.replied = false;

    exchange.stale_at = after(now, timeout);
    try {
        gss_.start(header, message, exchange.gss);
        if (client_) {
            exchange.history = {.deadline = client_->soft_deadline()};
            exchange.take_call(message, *client_);
            exchange.pin(*client_, pin_allowance_);
        }
        move(exchange, &waiting_);
    } catch (...) {
        report();
        fail(exchange);
    }
}

/// libnfs has sent again a call that is here already.
void Channel::repeat(Exchange& exchange, Time now, Duration timeout) noexcept {
    // Its own retransmission restarts its timer, and a reconnection does not.
    exchange.stale_at = std::exchange(exchange.awaited, true)
                            ? after(now, timeout)
                            : std::max(exchange.stale_at, now + timeout_scan);
    if (exchange.list != &parked_) {
        return;
    }
    if (exchange.replied) {
        offer(exchange);
    } else {
        move(exchange, &waiting_);
    }
}

void Channel::submit_waiting() noexcept {
    if (waiting_.empty()) {
        return;
    }
    const Time now = std::chrono::steady_clock::now();
    withdraw_stale(now);
    while (!waiting_.empty() && submit(waiting_.front(), now)) {
    }
    if (client_) {
        client_->transport().flush();
    }
}

/// False if the call must wait for others to finish.
bool Channel::submit(Exchange& exchange, Time now) noexcept {
    if (now >= exchange.stale_at) {
        lose(exchange);
        return true;
    }
    const bool numbered = exchange.header.numbered();
    // One connection keeps calls in order, and several do not.
    if (numbered && options_.nconnect > 1 && !submitted_.empty() &&
        gss_.window_full(submitted_.front().gss)) {
        return false;
    }
    try {
        if (!client_) {
            throw Error(ESHUTDOWN, "cannot make a call: the context has been detached");
        }
        if (numbered) {
            exchange.renumber(gss_, *client_);
        }
        xprtrdma_call call = exchange.call();
        call.flags = XPRTRDMA_MORE;
        call.context = &exchange;
        call.done = [](void* context, const xprtrdma_reply* reply) {
            auto& done = *static_cast<Exchange*>(context);
            done.channel.complete(done, *reply);
        };
        exchange.submission = client_->submit(call, xprt::Resend::upper, exchange.history);
        if (exchange.submission == nullptr) {
            return false;
        }
        if (numbered) {
            gss_.spend(exchange.gss);
        }
        move(exchange, &submitted_);
        first_stale_ = std::min(first_stale_, exchange.stale_at);
    } catch (...) {
        report();
        fail(exchange);
    }
    return true;
}

// Without hints, nothing tells us that a call has timed out. One that is still unsent by then must
// not reach the server later, where it could undo what the application has done since. So it is
// treated as lost, and libnfs sends it again if it does still want it.
void Channel::withdraw_stale(Time now) noexcept {
    if (now < first_stale_) {
        return;
    }
    first_stale_ = never;
    for (Exchange& exchange : submitted_) {
        if (exchange.submission->state != xprt::Call::State::queued) {
            continue;
        }
        if (now < exchange.stale_at) {
            first_stale_ = std::min(first_stale_, exchange.stale_at);
        } else {
            withdraw(exchange);
            lose(exchange);
        }
    }
}

void Channel::complete(Exchange& exchange, const xprtrdma_reply& reply) noexcept {
    exchange.history = exchange.submission->history;
    if (exchange.list != &submitted_) {
        return;  // It is being withdrawn.
    }
    try {
        conclude(exchange, reply);
    } catch (...) {
        report();
        fail(exchange);
    }
}

void Channel::conclude(Exchange& exchange, const xprtrdma_reply& reply) {
    if (reply.error == 0 && client_) {
        if (exchange.header.protection == Protection::control && reply.results > 0) {
            const Bytes message(static_cast<const std::byte*>(reply.message), reply.length);
            gss_.note_window(message.subspan(reply.results));
        }
        exchange.take_reply(reply, *client_);
        offer(exchange);
        return;
    }
    if (exchange.submission->handed_back() && client_) {
        lose(exchange);
        return;
    }
    rpc::last_error().set(reply.error != 0 ? reply.error : ECANCELED, "%s", reply.error_text);
    fail(exchange);
}

void Channel::lose(Exchange& exchange) noexcept {
    park(exchange);
    lost_ = true;
    bell_->ring();
}

void Channel::fail(Exchange& exchange) noexcept {
    exchange.take_failure();
    offer(exchange);
}

void Channel::offer(Exchange& exchange) noexcept {
    exchange.replied = true;
    if (exchange.awaited) {
        move(exchange, &ready_);
        bell_->ring();
    } else {
        park(exchange);
    }
}

void Channel::park(Exchange& exchange) noexcept {
    exchange.parked_at = std::chrono::steady_clock::now();
    move(exchange, &parked_);
}

/// Takes a call out of wherever it is, the transport included.
void Channel::withdraw(Exchange& exchange) noexcept {
    const bool submitted = exchange.list == &submitted_;
    move(exchange, nullptr);
    if (submitted) {
        client_->cancel(exchange.header.xid);
    }
}

/// Withdraws a call, and frees it unless libnfs can still come back to it.
void Channel::retire(Exchange& exchange) noexcept {
    withdraw(exchange);
    if (exchange.hint.watched || &exchange == replaying_) {
        return;
    }
    const auto known = by_xid_.find(exchange.header.xid);
    if (known != by_xid_.end() && known->second == &exchange) {
        by_xid_.erase(known);
    }
    exchange.hint.lent = exchange.hint.by_pointer = exchange.replied = false;
    exchange.gss = {};
    // The most recent first, so that only as many buffers are touched as the load needs.
    free_.push_front(exchange);
}

Exchange& Channel::allocate() {
    return free_.empty() ? exchanges_.emplace_back(*this) : free_.pop_front();
}

void Channel::move(Exchange& exchange, List<Exchange>* list) noexcept {
    if (exchange.list != nullptr) {
        exchange.list->remove(exchange);
    }
    exchange.list = list;
    if (list != nullptr) {
        list->push_back(exchange);
    }
}

}  // namespace xprtrdma::libnfs
