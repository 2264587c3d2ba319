#include "xprt/provider/providers.hpp"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <utility>

#include "xprt/iwarp/iwarp.hpp"
#include "xprt/verbs/verbs.hpp"

namespace xprtrdma::xprt {

const char* name_of(ProviderKind kind) noexcept {
    return kind == ProviderKind::verbs ? "verbs" : "iwarp";
}

std::unique_ptr<Provider> open_provider(ProviderKind kind, const ProviderSettings& settings,
                                        Poller& poller) {
    if (kind == ProviderKind::iwarp) {
        return iwarp::open(settings, poller);
    }
    // librdmacm would hand a child the devices that its parent opened, which only the parent may
    // use.
    static std::atomic<pid_t> user = 0;
    if (user != 0 && user != getpid()) {
        throw Error(EPERM,
                    "cannot use verbs in a child of a process that has used them; fork before "
                    "opening the first transport, or exec");
    }
    auto provider = verbs::open(settings, poller);
    user = getpid();
    return provider;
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
