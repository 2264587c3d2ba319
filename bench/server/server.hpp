#pragma once

#include <string>

#include "bench/nfs/target.hpp"
#include "bench/support/child.hpp"

namespace rpcbench {

struct ServerTargets {
    Target rdma;
    Target tcp;
};

/// Listens for RDMA and TCP, ready for svc_run(). Throws Failure.
ServerTargets start_server(Endpoint listen, const std::string& options);

/// A server in a child process. Each of the two ends if the other does.
class OwnServer {
public:
    OwnServer(const Endpoint& listen, const std::string& options);
    OwnServer(const OwnServer&) = delete;
    OwnServer& operator=(const OwnServer&) = delete;
    ~OwnServer();

    [[nodiscard]] const ServerTargets& targets() const noexcept { return targets_; }

private:
    Child child_;
    ServerTargets targets_;
};

}  // namespace rpcbench
