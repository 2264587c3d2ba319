#pragma once

#include <optional>
#include <string>

#include "bench/nfs/client.hpp"

/// The NFSv3 calls that surround a measurement. Handles are strings of bytes. Every
/// function throws Failure.
namespace rpcbench::nfs {

/// NULL is the same in every version of NFS.
void ping(CLIENT* client);
/// Whether the server answers NULL by saying that it does not have the client's version.
bool lacks_version(CLIENT* client);

/// After a client's other options, these keep the library from lowering the server's limits to less
/// than the largest --size.
constexpr const char* unlowered_limits = ",maxpayload=4m,rsize=0,wsize=0";

/// What FSINFO allows in one call.
struct TransferLimits {
    std::uint32_t read = 0;
    std::uint32_t write = 0;

    void require_read(std::uint32_t size) const;
    void require_write(std::uint32_t size) const;
};

TransferLimits limits(CLIENT* client, std::string directory);

/// Returns the new file's handle, or none and the server's status in `refusal`. After a Failure,
/// the file may exist.
std::optional<std::string> create(CLIENT* client, std::string directory, std::string name,
                                  std::uint32_t& refusal);

/// A file that is gone already is no failure.
void remove(CLIENT* client, std::string directory, std::string name);

}  // namespace rpcbench::nfs
