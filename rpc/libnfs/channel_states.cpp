// How a channel moves a call from state to state, and when it makes and frees the call's object.

#include "rpc/libnfs/channel.hpp"

namespace xprtrdma::libnfs {
namespace {

/// How many objects are kept for later calls. Those of a larger burst are freed.
constexpr std::size_t kept_pdus = 256;

}  // namespace

inline List<Pdu>* Channel::list_for(PduState state) noexcept {
    static constexpr auto lists = [] {
        using enum PduState;
        std::array<List<Pdu> Channel::*, next_pdu_states.size()> all{};
        const auto of = [&](PduState each) -> auto& {
            return all[static_cast<std::size_t>(each)];
        };
        of(free) = &Channel::free_;
        of(queued) = &Channel::queued_;
        of(submitted) = of(orphaned) = &Channel::in_transport_;
        of(lost) = of(held) = &Channel::parked_;
        of(ready) = &Channel::ready_;
        return all;
    }();
    const auto list = lists[static_cast<std::size_t>(state)];
    return list != nullptr ? &(this->*list) : nullptr;
}

void Channel::apply(Pdu& pdu, PduEvent event) noexcept {
    const PduState next = next_state(pdu.state, event);
    if (next == pdu.state) {
        return;
    }
    List<Pdu>* const from = list_for(std::exchange(pdu.state, next));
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
    // These states are past the fence and have no reply, so they need no READ buffer, except
    // between the pieces of a call.
    if (next == PduState::free || next == PduState::lost ||
        (next == PduState::queued && event != PduEvent::advance)) {
        buffers_.give_back(pdu.buffer);
        pdu.start_again();
    }
}

/// Returns an idle Pdu. Throws std::bad_alloc.
Pdu& Channel::allocate() {
    if (free_.empty()) {
        by_xid_.reserve(pdus_.size() + 1);
        const auto place = pdus_.emplace(pdus_.end(), *this);
        place->place = place;
        free_.push_back(*place);
    }
    // The most recently used one is the likeliest to be in the cache.
    Pdu& pdu = free_.back();
    apply(pdu, PduEvent::allocate);
    return pdu;
}

/// Stops all work on a call. If the transport has it, this is the fence.
void Channel::withdraw(Pdu& pdu) noexcept {
    const bool cancel = in_transport(pdu.state);
    // The state changes first, so that complete() ignores the cancellation.
    apply(pdu, PduEvent::withdraw);
    if (cancel) {
        const rpc::Client::Use use(*client_, std::nothrow);
        client_->cancel(pdu.sent_xid());
    }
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
