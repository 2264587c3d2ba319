#include "xprt/verbs/devices.hpp"

namespace xprtrdma::xprt::verbs {
namespace {

/// Each user puts a device's descriptors in its epoll set. Linux lets a descriptor be in only 500
/// sets that are nested in another, in 100 that are nested twice, and in 50 that are nested three
/// times. So beyond this many, the device is opened once more.
constexpr long most_shares = 48;

Roster<Device>& devices_of_process() {
    struct Own {
        ForkGuard fork_guard;
        Roster<Device> devices;
    };
    // It is never freed, and a child leaves its parent's alone.
    static constinit Own* own = nullptr;
    if (own == nullptr || own->fork_guard.inherited()) {
        own = new Own;
    }
    return own->devices;
}

// A device that is removed and added again gets a new entry in the list, so it never matches the
// Device that was opened before.
bool is_open_on(const Device& device, const ibv_device* listed) noexcept {
    return device.listed() == listed && !device.lost();
}

}  // namespace

Devices::Share::Share(ibv_device* listed) {
    // One that refuses this thread is not lost, since it may still serve the thread that opened it.
    // Its owners are the Shares, and the Roster as it asks.
    const auto has_room = [&](const Device& known) {
        return is_open_on(known, listed) && known.weak_from_this().use_count() <= most_shares &&
               !known.refuses_this_thread();
    };
    device = devices_of_process().share(has_room, listed);
}

std::shared_ptr<Device> Devices::open(ibv_device* listed) {
    const auto usable = [&](const Share& known) {
        return is_open_on(*known.device, listed) && !known.device->check_credentials_changed();
    };
    const std::shared_ptr<Share> share = shares_.share(usable, listed);
    return {share, share->device.get()};
}

void Devices::check_for_removals() noexcept {
    shares_.each([](const Share& share) { share.device->check_for_removal(); });
}

bool Devices::any_in_process() {
    bool any = false;
    devices_of_process().each([&](Device& device) {
        device.check_for_removal();
        any = any || !device.lost();
    });
    return any;
}

}  // namespace xprtrdma::xprt::verbs
