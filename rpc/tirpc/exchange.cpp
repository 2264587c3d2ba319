#include "rpc/tirpc/exchange.hpp"

#include <climits>

#include "rpc/tirpc/conventions.hpp"
#include "rpc/tirpc/reply_decoder.hpp"

namespace xprtrdma::rpc::tirpc {
namespace {

xdrproc_t or_nothing(xdrproc_t routine) {
    return routine != nullptr ? routine : no_data;
}

}  // namespace

void Exchange::start(const Invocation& invocation, std::uint32_t xid, Time now, Time deadline,
                     bool detached) noexcept {
    invocation_ = invocation;
    detached_ = detached;
    refused_ = false;
    error_ = {};
    fault_.clear();
    if (!encode(xid)) {
        error_.re_status = RPC_CANTENCODEARGS;
        return;
    }
    try {
        submit(now, deadline);
    } catch (...) {
        fault_.capture();
        fail(false);
    }
}

bool Exchange::encode(std::uint32_t xid) noexcept {
    XDR* xdr = encoder_.begin(detached_ ? nullptr : &client_.bindings());
    const std::array<std::uint32_t, 6> header{xid,
                                              CALL,
                                              RPC_MSG_VERSION,
                                              invocation_.program,
                                              invocation_.version,
                                              invocation_.procedure};
    std::int32_t* words = XDR_INLINE(xdr, sizeof header);
    if (words == nullptr) {
        return false;
    }
    for (const std::uint32_t word : header) {
        *words++ = static_cast<std::int32_t>(htobe32(word));
    }
    AUTH* auth = invocation_.auth;
    return AUTH_MARSHALL(auth, xdr) != 0 &&
           AUTH_WRAP(auth, xdr, or_nothing(invocation_.encode),
                     static_cast<caddr_t>(invocation_.arguments)) != 0;
}

void Exchange::submit(Time now, Time deadline) {
    const std::span<const iovec> message = encoder_.message();
    xprtrdma_call call{};
    call.message = message.data();
    call.message_count = message.size();
    call.destination = &invocation_.destination;
    call.destination_count = invocation_.destination.iov_len > 0 && !detached_ ? 1 : 0;
    call.flags = is_gss(invocation_.auth) ? XPRTRDMA_NO_RESEND : 0;
    call.done = [](void* self, const xprtrdma_reply* reply) {
        static_cast<Exchange*>(self)->end(*reply);
    };
    call.context = this;

    const auto accepted = [&] {
        const std::int64_t left =
            std::chrono::ceil<std::chrono::milliseconds>(deadline - now).count();
        call.timeout_ms = static_cast<unsigned>(std::clamp<std::int64_t>(left, 1, INT_MAX));
        return client_.submit(call, invocation_.silences);
    };
    while (!accepted()) {
        if (now >= deadline) {
            throw Error(ETIMEDOUT,
                        "the call timed out and was never sent: the queue stayed full; "
                        "raise maxqueue");
        }
        client_.process(static_cast<int>(call.timeout_ms));
        now = client_.now();
    }
    pending_ = true;
}

void Exchange::end(const xprtrdma_reply& reply) noexcept {
    if (reply.error != 0) {
        fault_.set(reply.error, "%s", reply.error_text);
        fail(reply.may_have_run != 0);
    } else if (!detached_) {
        decode(reply);
    }
    pending_ = false;
    wake();
}

void Exchange::fail(bool sent) noexcept {
    error_.re_errno = fault_.code();
    error_.re_status = !sent                        ? RPC_CANTSEND
                       : fault_.code() == ETIMEDOUT ? RPC_TIMEDOUT
                                                    : RPC_CANTRECV;
}

void Exchange::decode(const xprtrdma_reply& reply) noexcept {
    ReplyDecoder decoder(reply, static_cast<const std::byte*>(invocation_.destination.iov_base));
    XDR* xdr = decoder.stream();
    // Given a buffer, the verifier is decoded with no allocation.
    header_.acpted_rply.ar_verf = {AUTH_NONE, verifier_.data(), 0};
    header_.acpted_rply.ar_results.where = nullptr;
    header_.acpted_rply.ar_results.proc = no_data;
    if (xdr_replymsg(xdr, &header_) == 0) {
        error_.re_status = RPC_CANTDECODERES;
        return;
    }
    _seterr_reply(&header_, &error_);
    AUTH* auth = invocation_.auth;
    if (error_.re_status != RPC_SUCCESS) {
        refused_ = true;
    } else if (AUTH_VALIDATE(auth, &header_.acpted_rply.ar_verf) == 0) {
        error_.re_status = RPC_AUTHERROR;
        error_.re_why = AUTH_INVALIDRESP;
    } else if (AUTH_UNWRAP(auth, xdr, or_nothing(invocation_.decode),
                           static_cast<caddr_t>(invocation_.results)) == 0) {
        error_.re_status = RPC_CANTDECODERES;
    }
    client_.transport().own_counters().copied_bytes += decoder.copied();
    if (invocation_.destination.iov_len == 0) {
        count_copied_result(reply);
    }
}

/// With no destination, an eligible result is copied out of the reply as it is decoded.
void Exchange::count_copied_result(const xprtrdma_reply& reply) noexcept {
    const CallShape& shape = client_.completing().shape;
    if (shape.max_result > 0) {
        const auto item =
            find_result(shape, {static_cast<const std::byte*>(reply.message), reply.length});
        client_.transport().own_counters().copied_bytes +=
            item ? std::min(item->length, reply.length) : 0;
    }
}

bool Exchange::to_be_remade() noexcept {
    CallShape shape;
    return is_gss(invocation_.auth) &&
           client_.bindings().describe(Scatter(encoder_.message()), shape) &&
           (shape.binding != nullptr || client_.options().resend);
}

}  // namespace xprtrdma::rpc::tirpc
