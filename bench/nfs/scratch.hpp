#pragma once

#include <string>

#include "bench/load/workload.hpp"
#include "bench/nfs/client.hpp"
#include "bench/support/child.hpp"

namespace rpcbench {

/// A file on an NFS server that does not outlast this process.
///
/// A child process removes it once the line between the two closes, which happens however this one
/// ends, SIGKILL included. On SIGINT, SIGTERM and SIGHUP, this process waits for that first.
class Scratch {
public:
    /// Forks, but makes no file yet. One at a time.
    Scratch(const Target& target, const std::string& options);
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    ~Scratch();

    /// `directory` is the target's handle. Throws Failure.
    File create(CLIENT* client, const std::string& directory);

    /// False if the file is left, which the user has then been told.
    bool remove() noexcept;

private:
    Target target_;
    std::string name_;
    Child remover_;
};

}  // namespace rpcbench
