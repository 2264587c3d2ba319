// What the hooks tell a channel as libnfs starts and ends its calls.

#include "rpc/libnfs/channel.hpp"

namespace xprtrdma::libnfs {

XPRTRDMA_FAST_PATH Pdu* Channel::watch(Hint::Callback* callback, void* context,
                                       std::span<const iovec> destination,
                                       Hint::Delivery delivery) noexcept {
    const auto held = lock();
    // A signed or encrypted payload cannot be placed. Under privacy libnfs also destroys a READ's
    // stream before it runs the callback, which would then find its hint gone.
    if (callback != nullptr && !gss_.plain()) {
        return nullptr;
    }
    Pdu* pdu = nullptr;
    try {
        pdu = &allocate();
        pdu->hint.destination.assign(destination.begin(), destination.end());
    } catch (const std::bad_alloc&) {
        if (pdu != nullptr) {
            retire(*pdu);
        }
        return nullptr;
    }
    pdu->hint.state = Hint::State::watching;
    pdu->hint.delivery = delivery;
    pdu->hint.callback = callback;
    pdu->hint.context = context;
    return pdu;
}

void Channel::identify(Pdu& pdu, std::uint32_t xid) noexcept {
    const auto held = lock();
    pdu.header.xid = xid;
    if (by_xid_.insert(pdu) && pdu.hint.callback != nullptr) {
        pdu.hint.state = Hint::State::lending;
    }
}

XPRTRDMA_FAST_PATH void Channel::fence(Pdu& pdu) noexcept {
    const auto held = lock();
    withdraw(pdu);
    pdu.end_loan();
}

void Channel::recall_loans() noexcept {
    const auto held = lock();
    for (auto next = in_transport_.begin(); next != in_transport_.end();) {
        Pdu& pdu = *next++;
        if (pdu.hint.state == Hint::State::lending) {
            recall(pdu);
        }
    }
}

XPRTRDMA_FAST_PATH void Channel::forget(Pdu& pdu) noexcept {
    const auto held = lock();
    pdu.end_loan();
    pdu.hint.state = Hint::State::none;
    retire(pdu);
}

}  // namespace xprtrdma::libnfs
