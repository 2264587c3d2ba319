#include "rpc/tirpc/blocking_call.hpp"

#include <cstdarg>

#include "rpc/binding/nfs/nfs.hpp"
#include "rpc/tirpc/conventions.hpp"
#include "rpc/tirpc/reply_decoder.hpp"

namespace xprtrdma::rpc::tirpc {
namespace {

xdrproc_t or_nothing(xdrproc_t routine) {
    return routine != nullptr ? routine : no_data;
}

/// Any other kind of AUTH may keep state between its steps, and so runs all of them under the lock.
/// RPCSEC_GSS keeps state too, but has only one call at a time.
bool wraps_without_lock(const AUTH* auth) {
    const enum_t flavor = auth->ah_cred.oa_flavor;
    return flavor == AUTH_NONE || flavor == AUTH_SYS || flavor == AUTH_SHORT ||
           flavor == RPCSEC_GSS;
}

}  // namespace

template <typename Routine>
void BlockingCall::run_routine(Routine routine) noexcept {
    if (wraps_without_lock(invocation_.auth)) {
        client_.unlocked(routine);
    } else {
        routine();
    }
}

void BlockingCall::start(const Invocation& invocation, std::uint32_t xid, Time deadline,
                         bool detached) {
    invocation_ = invocation;
    xid_ = xid;
    history_ = {.deadline = deadline};
    detached_ = detached;
    restart();
}

void BlockingCall::restart() {
    refused_ = handed_back_ = false;
    error_ = {};
    fault_.clear();
    if (!encode()) {
        error_.re_status = RPC_CANTENCODEARGS;
        if (encoder_.met_dmabuf()) {
            fault_.set(EINVAL, "cannot send the call without a copy: %s%s", dmabuf_argument_rule,
                       detached_ ? ", and give the call a timeout above 0" : "");
        }
        return;
    }
    try {
        submit();
    } catch (const std::exception&) {
        fault_.capture();
        fail(history_.lost);
    }
}

void BlockingCall::cancel() noexcept {
    if (must_wait()) {
        client_.cancel(xid_);
    } else if (pending()) {
        client_.finish(pending_);
    }
    if (answered_) {
        client_.release(std::exchange(answered_, {}));
    }
}

bool BlockingCall::encode() noexcept {
    XDR* xdr = encoder_.begin(detached_ ? nullptr : &bindings_, client_.dmabufs_for_any_thread());
    const std::array<std::uint32_t, 6> header{xid_,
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
    if (!encode_auth(xdr)) {
        return false;
    }
    bool encoded = false;
    run_routine([&] {
        encoded = AUTH_WRAP(invocation_.auth, xdr, or_nothing(invocation_.encode),
                            static_cast<caddr_t>(invocation_.arguments)) != 0;
    });
    return encoded;
}

bool BlockingCall::encode_auth(XDR* xdr) const noexcept {
    if (invocation_.auth != no_auth_) {
        return AUTH_MARSHALL(invocation_.auth, xdr) != 0;
    }
    // libtirpc writes this empty credential and verifier under a lock of the whole process, which a
    // child would find held for ever if another thread had it at the fork.
    constexpr std::array<char, 16> empty{};
    return XDR_PUTBYTES(xdr, empty.data(), empty.size()) != 0;
}

void BlockingCall::submit() {
    const std::span<const iovec> message = encoder_.message();
    xprtrdma_call call{};
    call.message = message.data();
    call.message_count = message.size();
    call.destination = &invocation_.destination;
    call.destination_count = invocation_.destination.iov_len > 0 && !detached_ ? 1 : 0;

    call.done = [](void* self, const xprtrdma_reply* reply) {
        static_cast<BlockingCall*>(self)->end(*reply);
    };
    call.context = this;

    // A server drops a sequence number that it has seen, so RPCSEC_GSS is marshalled and wrapped
    // again for each connection (RFC 2203 §5.3.3.1). Nobody is there to do that for a detached
    // call.
    const auto resend = !is_gss(invocation_.auth) ? Resend::transport
                        : detached_               ? Resend::nobody
                                                  : Resend::upper;
    for (;;) {
        pending_ = detached_ ? client_.submit(call, resend, history_)
                             : client_.submit(call, resend, history_, *this);
        if (pending()) {
            return;
        }
        const int left = EventLoop::milliseconds_to(history_.deadline);
        if (left == 0) {
            throw Error(ETIMEDOUT,
                        "the call timed out and %s: the queue stayed full; raise maxqueue",
                        history_.lost ? "may have run" : "was never sent");
        }
        client_.loop().process(left, invocation_.cancel);
    }
}

void BlockingCall::end(const xprtrdma_reply& reply) noexcept {
    if (reply.error != 0) {
        history_ = pending_.history();
        handed_back_ = pending_.handed_back();
        fault_.set(reply.error, "%s", reply.error_text);
        fail(reply.may_have_run != 0);
    } else if (!detached_) {
        answered_ = pending_;
        reply_ = reply;
    }
    pending_ = {};
    client_.loop().threads().wake(*this);
}

void BlockingCall::fail(bool may_have_run) noexcept {
    error_.re_errno = fault_.code();
    error_.re_status = !may_have_run                ? RPC_CANTSEND
                       : fault_.code() == ETIMEDOUT ? RPC_TIMEDOUT
                                                    : RPC_CANTRECV;
}

bool BlockingCall::decode_header(XDR* xdr) noexcept {
    const xprtrdma_reply& reply = reply_;
    // Given a buffer, the verifier is decoded with no allocation.
    opaque_auth& verifier = header_.acpted_rply.ar_verf = {AUTH_NONE, verifier_.data(), 0};
    if (reply.results > 0) {
        // The header has been checked, up to its SUCCESS, so only the verifier has to be read.
        const auto* flavor = static_cast<const std::byte*>(reply.message) + 12;
        verifier.oa_flavor = static_cast<enum_t>(load32(flavor));
        verifier.oa_length = load32(flavor + 4);
        std::copy_n(flavor + 8, verifier.oa_length, reinterpret_cast<std::byte*>(verifier.oa_base));
        return true;
    }
    header_.acpted_rply.ar_results.where = nullptr;
    header_.acpted_rply.ar_results.proc = no_data;
    if (xdr_replymsg(xdr, &header_) == 0) {
        return false;
    }
    _seterr_reply(&header_, &error_);
    return true;
}

/// Whether the server ran the call, and its verifier is good. If not, it sets the error.
bool BlockingCall::accepted(XDR* xdr) noexcept {
    if (!decode_header(xdr)) {
        error_.re_status = RPC_CANTDECODERES;
    } else if (error_.re_status != RPC_SUCCESS) {
        refused_ = true;
        fault_.set(EPROTO, "%s", reply_.error_text);
    } else if (AUTH_VALIDATE(invocation_.auth, &header_.acpted_rply.ar_verf) == 0) {
        error_.re_status = RPC_AUTHERROR;
        error_.re_why = AUTH_INVALIDRESP;
    }
    return error_.re_status == RPC_SUCCESS;
}

/// The client lowers the limits in a plain NFS reply, but cannot change one that RPCSEC_GSS has
/// wrapped. libtirpc unwraps that into memory of its own, and gives this routine a stream on it.
bool_t BlockingCall::decode_within_limits(XDR* xdr, ...) {
    std::va_list rest;
    va_start(rest, xdr);
    const BlockingCall& self = *va_arg(rest, BlockingCall*);
    va_end(rest);
    const Invocation& invocation = self.invocation_;
    nfs::lower_limits(invocation.version, invocation.procedure,
                      {static_cast<std::byte*>(xdr->x_private), xdr->x_handy},
                      self.client_.options().nfs_limits());
    return or_nothing(invocation.decode)(xdr, invocation.results);
}

void BlockingCall::finish() noexcept {
    if (pending()) {
        client_.finish(pending_);
    }
    if (!answered_) {
        return;
    }
    if (invocation_.destination.iov_len == 0) {
        count_copied_result(reply_);
    }
    ReplyDecoder decoder(reply_, static_cast<const std::byte*>(invocation_.destination.iov_base),
                         client_.dmabufs_for_any_thread());
    XDR* xdr = decoder.stream();
    const auto unwrap = [&] {
        const bool lowers = answered_.shape().gss_wrapped && invocation_.program == nfs::program &&
                            invocation_.procedure != NULLPROC;
        if (AUTH_UNWRAP(invocation_.auth, xdr,
                        lowers ? decode_within_limits : or_nothing(invocation_.decode),
                        static_cast<caddr_t>(lowers ? this : invocation_.results)) == 0) {
            error_.re_status = RPC_CANTDECODERES;
        }
    };
    if (accepted(xdr)) {
        run_routine(unwrap);
    }
    client_.release(std::exchange(answered_, {}));
    if (decoder.met_dmabuf()) {
        fault_.set(EINVAL,
                   "cannot decode the reply without a copy: %s; name it with "
                   "clnt_rdma_set_destination, and point the result's data pointer there",
                   dmabuf_result_rule);
    }
    client_.count_copied(decoder.copied());
}

/// With no destination, an eligible result is copied out of the reply as it is decoded.
void BlockingCall::count_copied_result(const xprtrdma_reply& reply) noexcept {
    const CallShape& shape = answered_.shape();
    if (shape.max_result > 0) {
        const auto item =
            find_result(shape, {static_cast<const std::byte*>(reply.message), reply.length});
        client_.count_copied(item ? std::min(item->length, reply.length) : 0);
    }
}

}  // namespace xprtrdma::rpc::tirpc
