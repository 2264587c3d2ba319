#pragma once

#include "rpc/client.hpp"
#include "rpc/tirpc/call_encoder.hpp"

namespace xprtrdma::rpc::tirpc {

/// What one clnt_call was given.
struct Invocation {
    AUTH* auth;
    std::uint32_t program;
    std::uint32_t version;
    std::uint32_t procedure;
    xdrproc_t encode;
    void* arguments;
    xdrproc_t decode;
    void* results;
    iovec destination;
    /// Tries that timed out, for a call that is remade.
    std::uint32_t silences = 0;
};

/// One call and its reply, in libtirpc's terms. The client's lock is held throughout.
class Exchange : public Sharing::Waiter {
public:
    explicit Exchange(Client& client) noexcept : client_(client) {}

    /// Encodes and submits the call, waiting for room in the queue until the deadline.
    /// With `detached` the caller will not wait: the message is copied, and the reply ignored.
    /// Unless that fails, pending() is true until the call ends.
    void start(const Invocation& invocation, std::uint32_t xid, Time now, Time deadline,
               bool detached) noexcept;

    [[nodiscard]] bool pending() const noexcept { return pending_; }
    [[nodiscard]] const rpc_err& error() const noexcept { return error_; }
    /// Why the transport failed it; not set by an error that the server replied with.
    [[nodiscard]] const Fault& fault() const noexcept { return fault_; }
    /// The reply's header, if the server refused the call; for AUTH_REFRESH.
    [[nodiscard]] rpc_msg* refusal() noexcept { return refused_ ? &header_ : nullptr; }
    /// Whether the call had RPCSEC_GSS, and would otherwise be one to resend.
    [[nodiscard]] bool to_be_remade() noexcept;

private:
    bool encode(std::uint32_t xid) noexcept;
    void submit(Time now, Time deadline);
    void end(const xprtrdma_reply& reply) noexcept;
    void decode(const xprtrdma_reply& reply) noexcept;
    void count_copied_result(const xprtrdma_reply& reply) noexcept;
    void fail(bool sent) noexcept;

    Client& client_;
    Invocation invocation_{};
    CallEncoder encoder_;
    bool detached_ = false;
    bool pending_ = false;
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
