#include "xprt/iwarp/iwarp.hpp"

#include "xprt/iwarp/listener.hpp"
#include "xprt/iwarp/stream.hpp"

namespace xprtrdma::xprt::iwarp {
namespace {

class TcpProvider final : public Provider {
public:
    TcpProvider(const ProviderSettings& settings, Poller& poller)
        : settings_(settings), poller_(poller) {}

    std::unique_ptr<QueuePair> connect(const Route& route) override {
        std::shared_ptr<Device> device = device_.lock();
        if (!device) {
            device_ = device = std::make_shared<Device>();
        }
        return std::make_unique<Stream>(Role::initiator, open_socket(route, settings_.tos),
                                        route.server, std::move(device), settings_.crc, poller_);
    }

    std::unique_ptr<Listener> listen(const Address& address) override {
        return std::make_unique<TcpListener>(address, settings_, poller_);
    }

private:
    ProviderSettings settings_;
    Poller& poller_;
    std::weak_ptr<Device> device_;
};

}  // namespace

std::unique_ptr<Provider> open(const ProviderSettings& settings, Poller& poller) {
    return std::make_unique<TcpProvider>(settings, poller);
}

std::vector<DeviceInfo> devices() {
    return {{.name = Device::device_name,
             .link = "iWARP",
             .active = true,
             .regions = true,
             .windows = true,
             .note = {}}};
}

}  // namespace xprtrdma::xprt::iwarp
