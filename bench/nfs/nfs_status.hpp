#pragma once

#include <cstdint>
#include <string>

namespace rpcbench {

/// NFS3ERR_IO: how rpcbench serve answers a WRITE whose bytes are not its handle's pattern.
constexpr std::uint32_t wrong_pattern_status = 5;
constexpr std::uint32_t read_only_status = 30;

/// The cause and the remedy of an nfsstat3 other than NFS3_OK.
std::string explain_nfs_status(std::uint32_t status);

}  // namespace rpcbench
