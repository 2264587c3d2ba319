#pragma once

#include <optional>
#include <string>

#include "bench/nfs/security.hpp"
#include "bench/support/text.hpp"

namespace rpcbench::nfs {

/// rpcbind does not answer, or knows of no MOUNT service. An NFSv4-only server looks like this.
struct NoMountService : Failure {
    using Failure::Failure;
};

struct Export {
    std::string handle;
    Flavours flavours;
};

/// Looks up the target's directory, by MOUNT over TCP at `service`. If that has no port, rpcbind is
/// asked for one. Throws Failure.
Export mount(const Target& target, const Endpoint& service);

}  // namespace rpcbench::nfs
