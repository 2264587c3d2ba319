#include "xprt/verbs/verbs.hpp"

#include <sys/eventfd.h>

#include <array>
#include <cerrno>

#include "xprt/verbs/abandoned_attempts.hpp"
#include "xprt/verbs/faults.hpp"
#include "xprt/verbs/listener.hpp"
#include "xprt/verbs/queue_pair.hpp"

namespace xprtrdma::xprt::verbs {
namespace {

class VerbsProvider final : public Provider {
public:
    VerbsProvider(const ProviderSettings& settings, Poller& poller, std::shared_ptr<Opened> opened)
        : shared_{poller, settings, std::move(opened)} {}

    std::unique_ptr<Provider> clone(Poller& poller) const override {
        return std::make_unique<VerbsProvider>(shared_.settings, poller, shared_.opened);
    }

    std::unique_ptr<QueuePair> connect(const Route& route) override {
        reap_abandoned_attempts();
        const ForkLock lock;
        shared_.opened->devices.check_for_removals();
        return std::make_unique<VerbsQueuePair>(shared_, route);
    }
    std::unique_ptr<Listener> listen(const Address& address) override {
        return std::make_unique<VerbsListener>(shared_, address, VerbsListener::Start::now);
    }
    std::unique_ptr<Listener> listen_in_child(const Address& address,
                                              const Descriptor& /*inherited*/) override {
        return std::make_unique<VerbsListener>(shared_, address,
                                               VerbsListener::Start::when_possible);
    }

private:
    Shared shared_;
};

/// Throws Error unless there is a device.
void require_device() {
    if (const ForkLock lock; Devices::any_in_process()) {
        return;
    }
    // libibverbs loads its drivers once, and finds no device ever after if it lacked descriptors
    // then. A first connection needs more than these.
    for (std::array<Descriptor, 4> spare; Descriptor & each : spare) {
        each = Descriptor(eventfd(0, EFD_CLOEXEC));
        if (!each && is_shortage(errno)) {
            throw shortage(errno, "list the RDMA devices");
        }
    }
    // It also leaves out a device for which it lacks memory, and does not always say so.
    for (int tries = 0; tries < 2; ++tries) {
        errno = 0;
        if (const Owned<ibv_device*> list = list_verbs_devices(); list && *list != nullptr) {
            return;
        }
    }
    if (is_shortage(errno)) {
        throw shortage(errno, "list the RDMA devices");
    }
    throw Error(ENODEV, "no RDMA device found; %s", no_device_remedy());
}

}  // namespace

std::unique_ptr<Provider> open(const ProviderSettings& settings, Poller& poller) {
    require_device();
    prepare_for_fork();
    // A lack of permission is reported now, since connecting again would not cure it.
    open_event_channel();
    return std::make_unique<VerbsProvider>(settings, poller, std::make_shared<Opened>());
}

}  // namespace xprtrdma::xprt::verbs
