#pragma once

#include <string>
#include <vector>

namespace rpcbench {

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
