#pragma once

#include <string>
#include <vector>

namespace rpcbench {

/// For a device that has no `frwr`.
constexpr const char* prereg_advice =
    "strategy=prereg spares registered memory a copy, if you trust the server with all of it";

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
