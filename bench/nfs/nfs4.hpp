#pragma once

#include <optional>

#include "bench/nfs/nfs.hpp"

/// The little of NFSv4.0 that `check` needs for a server that has no NFSv3.
namespace rpcbench::nfs4 {

constexpr rpcvers_t version = 4;

/// Walks from the server's root to the target's directory, and returns its largest READ and WRITE.
/// Returns none if the server has only later minor versions. Throws Failure.
std::optional<nfs::TransferLimits> look_up_directory(CLIENT* client, const Target& target);

}  // namespace rpcbench::nfs4
