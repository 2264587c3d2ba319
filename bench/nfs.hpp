#pragma once

#include <optional>
#include <string>

#include "bench/client.hpp"

/// The NFSv3 and MOUNT calls that surround a measurement. Handles are strings of bytes. Every
/// function throws Failure.
namespace rpcbench::nfs {

/// The handle of the target's directory, by MOUNT over TCP. Without a port, rpcbind is asked.
std::string mount(const Target& target, std::optional<std::uint16_t> port);

void ping(CLIENT* client);

/// What FSINFO allows in one call.
struct Limits {
    std::uint32_t read = 0;
    std::uint32_t write = 0;

    void require_read(std::uint32_t size) const;
    void require_write(std::uint32_t size) const;
};

Limits limits(CLIENT* client, std::string directory);

/// Returns the new file's handle, or none and the server's reason in `refusal`. After a Failure,
/// the file may exist.
std::optional<std::string> create(CLIENT* client, std::string directory, std::string name,
                                  std::string& refusal);

/// A file that is gone already is no failure.
void remove(CLIENT* client, std::string directory, std::string name);

}  // namespace rpcbench::nfs
