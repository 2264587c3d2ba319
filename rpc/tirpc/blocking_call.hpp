#pragma once

#include "rpc/client/client.hpp"
#include "rpc/tirpc/call_encoder.hpp"

namespace xprtrdma::rpc::tirpc {

/// What one clnt_call was given.
struct Invocation {
    AUTH* auth;
    std::uint32_t program;
    std::uint32_t version;
    std::uint32_t procedure;
    CancelPoint cancel;
    xdrproc_t encode;
    void* arguments;
    xdrproc_t decode;
    void* results;
    iovec destination;
};

/// One call and its reply, in libtirpc's terms. Its members are called with the client's lock,
/// which they let go of to encode the arguments, copy and pin the payloads, and decode the results.
class BlockingCall : public LeaderFollower::Waiter {
public:
    /// `no_auth` is what authnone_create() gives.
    BlockingCall(Client& client, const AUTH* no_auth) noexcept
        : client_(client), no_auth_(no_auth) {}

    /// Encodes and submits the call, waiting for room in the queue until the deadline.
    /// With `detached` the caller will not wait: the message is copied, and the reply ignored.
    /// Unless that fails, pending() is true until the call ends.
    void start(const Invocation& invocation, std::uint32_t xid, Time deadline, bool detached);
    /// Encodes and submits the next try, under the same XID. Needs handed_back().
    void restart();
    /// Once there is nothing to wait for, ends the call and decodes its reply if it has one.
    void finish() noexcept;
    /// Ends the call now, if it is pending. This passes the fence.
    void cancel() noexcept;

    [[nodiscard]] bool pending() const noexcept { return static_cast<bool>(pending_); }
    [[nodiscard]] bool must_wait() const noexcept { return pending() && !pending_.awaits_thread(); }
    /// While it is pending.
    [[nodiscard]] bool sent() const noexcept { return pending_.sent(); }
    [[nodiscard]] const rpc_err& error() const noexcept { return error_; }
    /// Why the transport failed it, or the server rejected it.
    [[nodiscard]] const Fault& fault() const noexcept { return fault_; }
    /// The reply's header, if the server refused the call; for AUTH_REFRESH.
    [[nodiscard]] rpc_msg* refusal() noexcept { return refused_ ? &header_ : nullptr; }
    /// Whether the call has RPCSEC_GSS, and lost its connection with time left for another try.
    [[nodiscard]] bool handed_back() const noexcept { return handed_back_; }

private:
    template <typename Routine>
    void run_routine(Routine routine) noexcept;
    bool encode() noexcept;
    bool encode_auth(XDR* xdr) const noexcept;
    void submit();
    void end(const xprtrdma_reply& reply) noexcept;
    bool decode_header(XDR* xdr) noexcept;
    bool accepted(XDR* xdr) noexcept;
    static bool_t decode_within_limits(XDR* xdr, ...);
    void count_copied_result(const xprtrdma_reply& reply) noexcept;
    void fail(bool may_have_run) noexcept;

    Client& client_;
    const AUTH* no_auth_;
    Invocation invocation_{};
    std::uint32_t xid_ = 0;
    History history_;
    /// The client's own may be used only with the lock.
    Bindings bindings_;
    CallEncoder encoder_;
    PendingCall pending_;
    /// From the call's success until finish().
    PendingCall answered_;
    xprtrdma_reply reply_{};
    bool detached_ = false;
    bool handed_back_ = false;
    bool refused_ = false;
    rpc_err error_{};
    rpc_msg header_{};
    std::array<char, MAX_AUTH_BYTES> verifier_{};
    Fault fault_;
};

/// Such an AUTH numbers its calls, so it can have only one in flight, and none sent twice.
inline bool is_gss(const AUTH* auth) {
    return auth->ah_cred.oa_flavor == RPCSEC_GSS;
}

}  // namespace xprtrdma::rpc::tirpc
