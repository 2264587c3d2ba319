#include "bench/report/devices.hpp"

#include <xprtrdma/xprtrdma.h>

#include "bench/support/text.hpp"

namespace rpcbench {

std::vector<DeviceInfo> list_devices() {
    const auto keep = [](void* list, const xprtrdma_device* device) {
        static_cast<std::vector<DeviceInfo>*>(list)->push_back(
            {device->name, device->provider, device->link, device->active != 0, device->fmr != 0,
             device->frwr != 0, device->note});
    };
    std::vector<DeviceInfo> devices;
    if (xprtrdma_list_devices(keep, &devices) < 0) {
        throw Failure("{}", xprtrdma_last_error());
    }
    return devices;
}

}  // namespace rpcbench
