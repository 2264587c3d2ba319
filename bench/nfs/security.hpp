#pragma once

#include <cstdint>
#include <vector>

#include "bench/nfs/target.hpp"

namespace rpcbench::nfs {

/// RPC security flavours. As in MOUNT, each Kerberos service has a number of its own (RFC 2623).
using Flavours = std::vector<std::uint32_t>;
constexpr std::uint32_t krb5_flavour = 390003;

/// Throws Failure, with the names of the flavours, unless they include one that rpcbench can use.
/// An empty list means that the server did not say, and passes.
void require_auth_sys(const Target& target, const Flavours& accepted);

}  // namespace rpcbench::nfs
