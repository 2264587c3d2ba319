#pragma once

#include <rpc/rpc.h>

#include <cstdint>

namespace rpcbench {

struct PortLookup {
    clnt_stat status = RPC_SUCCESS;
    /// Valid if the status is RPC_SUCCESS.
    std::uint16_t port = 0;
};

/// Asks for a program's TCP port, through a client that is connected to rpcbind. The caller dials
/// that port at the address where rpcbind answered. libtirpc's clnt_create would dial the address
/// in the answer, which some servers give as 0.0.0.0, and which is wrong behind a NAT.
PortLookup ask_rpcbind(CLIENT* rpcbind, rpcprog_t program, rpcvers_t version, timeval timeout);

}  // namespace rpcbench
