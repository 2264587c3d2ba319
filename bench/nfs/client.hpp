#pragma once

#include <memory>
#include <string>

#include <xprtrdma/tirpc.h>

#include "bench/nfs/target.hpp"
#include "bench/nfs/xdr.hpp"

namespace rpcbench {

/// The size of a TCP client's send and receive buffers. This is the most that libtirpc allows.
constexpr unsigned tcp_record_size = 256 * 1024;

/// The timeout of every call that is not measured.
constexpr timeval setup_timeout{10, 0};

struct Release {
    void operator()(AUTH* auth) const { auth_destroy(auth); }
    void operator()(CLIENT* client) const;
    void operator()(xprtrdma_transport* transport) const { xprtrdma_close(transport); }
};

template <typename Type>
using Owned = std::unique_ptr<Type, Release>;

/// The functions that look up or connect throw Failure.
std::vector<xprtrdma::Address> look_up(const Endpoint& endpoint);
/// AUTH_SYS for an NFS server, and AUTH_NONE for rpcbench's own.
Owned<AUTH> credentials_for(Scheme scheme);
/// The same, with the uid and gid of the target's URL if it has any.
Owned<AUTH> credentials_for(const Target& target);
/// An NFS client, with credentials. That of an nfs:// target is on TCP if the options say
/// proto=tcp.
Owned<CLIENT> connect_client(const Target& target, const std::string& options,
                             rpcvers_t version = 3);
/// If the connection fails, `remedy` is the last part of the error message.
Owned<CLIENT> connect_tcp(const Endpoint& server, rpcprog_t program, rpcvers_t version,
                          const char* remedy);
/// Throws Failure if the options left this client on TCP.
void require_rdma(CLIENT* client);
xprtrdma_status status_of(xprtrdma_transport* transport);

/// Makes setup_timeout override the 25 seconds of rpcgen's stubs. Returns its argument.
CLIENT* with_setup_timeout(CLIENT* client);

/// The best available text for why this thread's last call ended with `status`.
std::string explain_call(CLIENT* client, clnt_stat status);

}  // namespace rpcbench
