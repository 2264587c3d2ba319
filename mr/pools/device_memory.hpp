#pragma once

#include <deque>

#include "mr/pools/domain.hpp"
#include "mr/pools/header_pool.hpp"
#include "mr/registry/registry_view.hpp"

namespace xprtrdma::mr {

/// How much idle memory to free.
enum class Trim : bool {
    /// One small buffer stays, and each connection's first slabs, even between connections.
    spares,
    everything,
};

/// What one transport has pinned on one device. Its connections on that device borrow from it.
class DeviceMemory : Immovable {
public:
    /// The send and receive buffers of one connection. They wait here between connections.
    struct HeaderPools {
        HeaderPools(Domain& domain, std::size_t largest_call) noexcept;

        HeaderPool receives;
        HeaderPool sends;
        bool borrowed = false;
    };

    /// `device` is what the ServerMemory attached for this protection domain. Throws
    /// std::bad_alloc.
    DeviceMemory(RegistryView& registry, Quota& quota,
                 std::shared_ptr<ProtectionDomain> protection_domain,
                 std::shared_ptr<ServerMemory::DomainRegions> device);
    ~DeviceMemory() { registry_.forget_regions(); }

    [[nodiscard]] const ServerMemory::DomainRegions& device() const noexcept { return *device_; }
    [[nodiscard]] Domain& domain() noexcept { return domain_; }
    /// As RegistryView::find.
    [[nodiscard]] RegistryView::Found find(Bytes piece) noexcept {
        return registry_.find(*device_, piece);
    }

    /// Throws std::bad_alloc.
    HeaderPools& borrow_header_pools(std::size_t receive_size, std::size_t send_size);
    /// The queue pair that used them has been destroyed.
    static void give_back(HeaderPools& pools) noexcept;

    /// Frees idle slabs and buffers. False if there were none.
    bool trim(Trim how) noexcept;

    /// Whether a connection has shown that the strategy works on this device.
    bool probed = false;
    /// How many connections and Loans have it. It is not freed before they are gone.
    unsigned users = 0;

private:
    std::size_t largest_call_;
    std::shared_ptr<ProtectionDomain> protection_domain_;
    std::shared_ptr<ServerMemory::DomainRegions> device_;
    Domain domain_;
    RegistryView& registry_;
    std::deque<HeaderPools> header_pools_;
};

}  // namespace xprtrdma::mr
