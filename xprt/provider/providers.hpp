#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/poller.hpp"
#include "xprt/queue_pair.hpp"

namespace xprtrdma::xprt {

enum class ProviderKind : std::uint8_t { verbs, iwarp };

const char* name_of(ProviderKind kind) noexcept;

/// Throws Error, with the remedy, if it cannot run here.
std::unique_ptr<Provider> open_provider(ProviderKind kind, const ProviderSettings& settings,
                                        Poller& poller);

struct ProvidedDevice {
    ProviderKind provider;
    DeviceInfo info;
};

/// Every provider's devices.
std::vector<ProvidedDevice> list_devices();

}  // namespace xprtrdma::xprt
