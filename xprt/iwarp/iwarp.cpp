#include "xprt/iwarp/iwarp.hpp"

#include <fcntl.h>

#include "xprt/iwarp/listener.hpp"
#include "xprt/iwarp/shared_regions.hpp"
#include "xprt/iwarp/stream.hpp"

namespace xprtrdma::xprt::iwarp {
namespace {

class TcpProvider final : public Provider {
public:
    TcpProvider(const ProviderSettings& settings, Poller& poller,
                std::shared_ptr<SharedRegions> regions)
        : settings_(settings), poller_(poller), regions_(std::move(regions)) {}

    std::unique_ptr<Provider> clone(Poller& poller) const override {
        return std::make_unique<TcpProvider>(settings_, poller, regions_);
    }

    std::unique_ptr<QueuePair> connect(const Route& route) override {
        std::shared_ptr<ProtectionDomain> domain = domain_.lock();
        if (!domain) {
            domain_ = domain = std::make_shared<ProtectionDomain>(regions_);
        }
        const ForkLock lock;
        return std::make_unique<Stream>(Role::initiator, open_socket(route, settings_.tos),
                                        route.server, std::move(domain), settings_.crc, poller_);
    }

    std::unique_ptr<Listener> listen(const Address& address) override {
        return std::make_unique<TcpListener>(open_listening_socket(address, settings_.tos),
                                             settings_, poller_);
    }
    // Parent and child then take turns to accept, as they do with any TCP server.
    std::unique_ptr<Listener> listen_in_child(const Address& /*address*/,
                                              const Descriptor& inherited) override {
        return std::make_unique<TcpListener>(Descriptor(fcntl(inherited.get(), F_DUPFD_CLOEXEC, 0)),
                                             settings_, poller_);
    }

private:
    ProviderSettings settings_;
    Poller& poller_;
    std::shared_ptr<SharedRegions> regions_;
    std::weak_ptr<ProtectionDomain> domain_;
};

}  // namespace

std::unique_ptr<Provider> open(const ProviderSettings& settings, Poller& poller) {
    return std::make_unique<TcpProvider>(settings, poller, std::make_shared<SharedRegions>());
}

std::vector<DeviceInfo> devices() {
    return {{.name = ProtectionDomain::device_name,
             .link = "iWARP",
             .active = true,
             .regions = true,
             .windows = true,
             .note = {}}};
}

}  // namespace xprtrdma::xprt::iwarp
