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

/// A server in a child process. If either process dies, the other exits too.
class ChildServer {
public:
    ChildServer(const Endpoint& listen, const std::string& options);
    ChildServer(const ChildServer&) = delete;
    ChildServer& operator=(const ChildServer&) = delete;
    ~ChildServer();

    [[nodiscard]] const ServerTargets& targets() const noexcept { return targets_; }

private:
    Child child_;
    ServerTargets targets_;
};

}  // namespace rpcbench
