#pragma once

#include <string>

#include "bench/load/workload.hpp"
#include "bench/nfs/client.hpp"
#include "bench/support/child.hpp"
#include "bench/support/text.hpp"

namespace rpcbench {

struct ReadOnlyExport : Failure {
    using Failure::Failure;
};

/// A file on an NFS server that does not outlast this process.
///
/// A child process removes it when its control socket closes, which happens however this process
/// ends, SIGKILL included. On SIGINT, SIGTERM and SIGHUP, this process waits for the removal before
/// it exits.
class ScratchFile {
public:
    /// Forks the child, but makes no file yet. Only one may exist at a time, because it installs
    /// signal handlers.
    ScratchFile(const Target& target, const std::string& options);
    ScratchFile(const ScratchFile&) = delete;
    ScratchFile& operator=(const ScratchFile&) = delete;
    ~ScratchFile();

    /// `directory` is the file handle of the target's directory. Throws Failure.
    TestFile create(CLIENT* client, const std::string& directory);

    /// Returns false if the file could not be removed. The child has then printed its name.
    bool remove() noexcept;

private:
    Target target_;
    std::string name_;
    Child remover_;
};

}  // namespace rpcbench
