#pragma once

#include <memory>
#include <vector>

#include "base/poller.hpp"
#include "xprt/queue_pair.hpp"

namespace xprtrdma::xprt::verbs {

/// Throws Error if this machine has no RDMA device that this user may open.
std::unique_ptr<Provider> open(const ProviderSettings& settings, Poller& poller);

/// Tries each device: capability flags promise memory windows that several drivers lack.
std::vector<DeviceInfo> devices();

}  // namespace xprtrdma::xprt::verbs
