#include "mr/strategy_choice.hpp"

#include <cerrno>

namespace xprtrdma::mr {

const Strategy& StrategyChoice::for_device(ProtectionDomain& device) {
    if (strategy_ == &frwr()) {
        Window window;
        Fault fault;
        if (device.allocate_window(window) == 0) {
            device.free_window(window);
        } else if (!fall_back(device, "it gives no type 2 memory window", fault)) {
            throw Error(fault);
        }
    }
    return *strategy_;
}

bool StrategyChoice::fall_back(const ProtectionDomain& device, const char* cause,
                               Fault& fault) noexcept {
    if (open_) {
        open_ = false;
        strategy_ = &fmr();
        return true;
    }
    fault.set(EOPNOTSUPP, "cannot use strategy %s on %s: %s; use strategy=%s",
              strategy_->traits().name, device.name(), cause,
              (strategy_ == &fmr() ? frwr() : fmr()).traits().name);
    return false;
}

}  // namespace xprtrdma::mr
