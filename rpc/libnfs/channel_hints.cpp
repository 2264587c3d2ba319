// What a channel is told of calls as libnfs starts and ends them.

#include "rpc/libnfs/channel.hpp"

namespace xprtrdma::libnfs {

Exchange* Channel::watch(Hint::Callback* callback, void* context,
                         std::span<const iovec> destination, bool by_pointer) noexcept {
    const Lock lock(*this);
    // A signed or encrypted payload cannot be placed. Under privacy libnfs also destroys a READ's
    // stream before it runs the callback, which would then find its hint gone.
    if (callback != nullptr && !gss_.plain()) {
        return nullptr;
    }
    Exchange* exchange = nullptr;
    try {
        exchange = &allocate();
        exchange->hint.destination.assign(destination.begin(), destination.end());
    } catch (const std::bad_alloc&) {
        if (exchange != nullptr) {
            retire(*exchange);
        }
        return nullptr;
    }
    exchange->hint.watched = true;
    exchange->hint.by_pointer = by_pointer;
    exchange->hint.callback = callback;
    exchange->hint.context = context;
    return exchange;
}

void Channel::identify(Exchange& exchange, std::uint32_t xid) noexcept {
    const Lock lock(*this);
    exchange.header.xid = xid;
    try {
        exchange.hint.lent =
            by_xid_.emplace(xid, &exchange).second && exchange.hint.callback != nullptr;
    } catch (const std::bad_alloc&) {
        exchange.hint.lent = false;
    }
}

void Channel::fence(Exchange& exchange) noexcept {
    const Lock lock(*this);
    withdraw(exchange);
    exchange.end_loan();
    exchange.awaited = false;
}

void Channel::forget(Exchange& exchange) noexcept {
    const Lock lock(*this);
    exchange.hint.watched = exchange.awaited = false;
    retire(exchange);
    exchange.end_loan();
}

}  // namespace xprtrdma::libnfs
