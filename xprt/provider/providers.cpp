#include "xprt/provider/providers.hpp"

#include <utility>

#include "xprt/iwarp/iwarp.hpp"
#include "xprt/verbs/verbs.hpp"

namespace xprtrdma::xprt {

const char* name_of(ProviderKind kind) noexcept {
    return kind == ProviderKind::verbs ? "verbs" : "iwarp";
}

std::unique_ptr<Provider> open_provider(ProviderKind kind, const ProviderSettings& settings,
                                        Poller& poller) {
    return kind == ProviderKind::iwarp ? iwarp::open(settings, poller)
                                       : verbs::open(settings, poller);
}

std::vector<ProvidedDevice> list_devices() {
    std::vector<ProvidedDevice> all;
    const auto add = [&all](ProviderKind kind, std::vector<DeviceInfo> devices) {
        for (DeviceInfo& info : devices) {
            all.push_back({kind, std::move(info)});
        }
    };
    add(ProviderKind::verbs, verbs::devices());
    add(ProviderKind::iwarp, iwarp::devices());
    return all;
}

}  // namespace xprtrdma::xprt
