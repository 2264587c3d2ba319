#pragma once

#include <string>
#include <vector>

namespace rpcbench {

/// For a device that has no `frwr`.
constexpr const char* prereg_advice =
    "strategy=prereg is faster than fmr, if you trust the server with all registered memory";

/// A copy of struct xprtrdma_device.
struct DeviceInfo {
    std::string name;
    std::string provider;
    std::string link;
    bool active = false;
    bool fmr = false;
    bool frwr = false;
    std::string note;
};

std::vector<DeviceInfo> list_devices();

}  // namespace rpcbench
