#pragma once

#include "base/roster.hpp"
#include "xprt/verbs/device.hpp"

namespace xprtrdma::xprt::verbs {

/// The devices that a provider and its clones use. An open device takes four descriptors, so other
/// providers of the process use the same. Each is closed when its last user lets go of it.
/// Hold a ForkLock around every member.
class Devices {
public:
    /// Opens it, unless it is open and not lost. Throws Error.
    std::shared_ptr<Device> open(ibv_device* listed);
    /// Marks as lost those that have been removed. Only a connection is told of that, so a device
    /// with none has to be looked for.
    void check_for_removals() noexcept;

    /// Whether any provider of this process has a device that is not lost. Throws std::bad_alloc.
    static bool any_in_process();

private:
    /// One provider's use of a device, however many of its objects point to that.
    struct Share {
        /// Throws Error.
        explicit Share(ibv_device* listed);
        std::shared_ptr<Device> device;
    };

    Roster<Share> shares_;
};

}  // namespace xprtrdma::xprt::verbs
