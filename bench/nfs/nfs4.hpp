#pragma once

#include "bench/nfs/nfs.hpp"

/// The little of NFSv4 that `check` needs for a server that has no NFSv3.
namespace rpcbench::nfs4 {

constexpr rpcvers_t version = 4;

/// Whether the server has NFSv4 in this minor version. Throws Failure.
bool has_minor_version(CLIENT* client, std::uint32_t minor);

/// Walks from the server's root to the target's directory, and returns its largest READ and WRITE.
/// It uses NFSv4.0. Throws Failure.
nfs::TransferLimits look_up_directory(CLIENT* client, const Target& target);

}  // namespace rpcbench::nfs4
