// How a channel moves a call from state to state, and when it makes and frees the call's object.

#include "rpc/libnfs/channel.hpp"

namespace xprtrdma::libnfs {
namespace {

/// How many objects are kept for later calls. Those of a larger burst are freed.
constexpr std::size_t kept_pdus = 256;

}  // namespace

List<Pdu>* Channel::list_for(PduState state) noexcept {
    switch (state) {
    case PduState::free:
        return &free_;
    case PduState::queued:
        return &queued_;
    case PduState::submitted:
    case PduState::orphaned:
        return &in_transport_;
    case PduState::lost:
    case PduState::held:
        return &parked_;
    case PduState::ready:
        return &ready_;
    default:
        return nullptr;
    }
}

void Channel::apply(Pdu& pdu, PduEvent event) noexcept {
    const PduState last = pdu.state;
    const PduState next = pdu.state = next_state(last, event);
    if (next == last) {
        return;
    }
    List<Pdu>* const from = list_for(last);
    List<Pdu>* const to = list_for(next);
    if (from == to) {
        return;
    }
    if (from != nullptr) {
        from->remove(pdu);
    }
    if (to != nullptr) {
        to->push_back(pdu);
    }
    if (to == &parked_) {
        pdu.parked_at = rpc::Client::now();
    } else if (to == &ready_) {
        notifier_->notify();
    }
    // A call that is freed, written anew or lost needs no READ buffer. But a call in pieces goes on
    // from the piece that was lost, since a session's resend has to be the same call.
    if (last == PduState::idle || (next == PduState::lost && !pdu.under_way())) {
        buffers_.give_back(pdu.buffer);
        pdu.start_again();
    }
}

void Channel::add_pdu() {
    by_xid_.reserve(pdus_.size() + 1);
    const auto place = pdus_.emplace(pdus_.end(), *this);
    place->place = place;
    free_.push_back(*place);
}

/// Returns an idle Pdu. Throws std::bad_alloc.
Pdu& Channel::allocate() {
    if (free_.empty()) {
        add_pdu();
    }
    // The most recently used one is the likeliest to be in the cache.
    Pdu& pdu = free_.back();
    apply(pdu, PduEvent::allocate);
    return pdu;
}

/// Stops all work on a call. If the transport has it, this is the fence.
void Channel::withdraw(Pdu& pdu) noexcept {
    const bool was_in_transport = in_transport(pdu.state);
    // The state changes first, so that complete() ignores the cancellation.
    apply(pdu, PduEvent::withdraw);
    if (was_in_transport) {
        cancel(pdu.sent_xid());
    }
}

void Channel::cancel(std::uint32_t xid) noexcept {
    const rpc::Client::Use use(*client_, std::nothrow);
    client_->cancel(xid);
}

/// Withdraws a call, and frees it unless libnfs still has it or is reading its reply.
void Channel::retire(Pdu& pdu) noexcept {
    withdraw(pdu);
    if (pdu.hint.state != Hint::State::none || pdu.state != PduState::idle) {
        return;
    }
    by_xid_.erase(pdu);
    if (!pdu.buffer.empty() && !queued_.empty()) {
        // A READ may be waiting for this buffer. It is submitted when libnfs next reads.
        notifier_->notify();
    }
    pdu.clear();
    apply(pdu, PduEvent::release);
    if (free_.size() > kept_pdus) {
        pdus_.erase(free_.pop_front().place);
    }
    if (free_.size() == pdus_.size()) {
        buffers_.on_idle();
    }
}

}  // namespace xprtrdma::libnfs
