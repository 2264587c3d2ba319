#pragma once

#include <rpc/rpc.h>
#include <sys/uio.h>

#include <atomic>

#include "base/fault.hpp"
#include "rpc/options/options.hpp"

namespace xprtrdma::rpc::tirpc {

/// libtirpc's own TCP CLIENT, for proto=tcp and fallback=tcp. This object takes the place of its
/// table of operations, to add the little that a program written for RDMA counts on.
class TcpClient : CLIENT::clnt_ops {
public:
    /// `cause` is why RDMA failed, if it was tried. It is a cancellation point. Throws Error.
    static CLIENT* create(const char* host, rpcprog_t program, rpcvers_t version,
                          const Options& options, const Fault& cause);
    /// Null for any other CLIENT.
    static TcpClient* of(CLIENT* client) noexcept;

    /// As clnt_rdma_set_destination.
    void set_destination(const iovec& destination) const noexcept;
    [[nodiscard]] const Fault& explanation() const noexcept { return explanation_; }

private:
    TcpClient(CLIENT::clnt_ops& stock, Options options, const Fault& explanation);

    static clnt_stat call(CLIENT* client, rpcproc_t procedure, xdrproc_t encode, void* arguments,
                          xdrproc_t decode, void* results, timeval timeout);
    static void get_error(CLIENT* client, rpc_err* error);
    static bool_t control(CLIENT* client, u_int request, void* info);
    static void destroy(CLIENT* client);
    [[nodiscard]] timeval within_soft_limit(const timeval& timeout) const noexcept;

    CLIENT::clnt_ops& stock_;
    const Options options_;
    const Fault explanation_;
    /// Identifies this client. Its address would not, since a later client may reuse that.
    const std::uint64_t serial_ = ++serials;
    static inline std::atomic<std::uint64_t> serials;
};

}  // namespace xprtrdma::rpc::tirpc
