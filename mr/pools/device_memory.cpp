#include "mr/pools/device_memory.hpp"

#include <algorithm>

namespace xprtrdma::mr {
namespace {

// With one pool buffer of 8 KiB, these make the 64 KiB that an idle connection pins; each of the
// three is rounded up to whole pages. Sends get the larger part: each time that they have filled
// their slab one is signalled, which costs a wake-up.
constexpr std::size_t first_receive_slab = 24 * kib;
constexpr std::size_t first_send_slab = 32 * kib;

}  // namespace

DeviceMemory::HeaderPools::HeaderPools(Domain& domain, std::size_t largest_call) noexcept
    : receives(domain, 0, first_receive_slab, largest_call),
      sends(domain, 0, first_send_slab, largest_call) {}

DeviceMemory::DeviceMemory(RegistryView& registry, Quota& quota,
                           std::shared_ptr<ProtectionDomain> protection_domain,
                           std::shared_ptr<ServerMemory::DomainRegions> device)
    // A payload that starts inside a page, and a small buffer for its headers or its pad.
    : largest_call_(registry.server().settings().max_payload + 3 * page_size()),
      protection_domain_(std::move(protection_domain)),
      device_(std::move(device)),
      domain_(*protection_domain_, device_->strategy().pool_rights(), quota),
      registry_(registry) {}

DeviceMemory::HeaderPools& DeviceMemory::borrow_header_pools(std::size_t receive_size,
                                                             std::size_t send_size) {
    const auto idle = std::ranges::find(header_pools_, false, &HeaderPools::borrowed);
    HeaderPools& pools =
        idle != header_pools_.end() ? *idle : header_pools_.emplace_back(domain_, largest_call_);
    pools.receives.set_block_size(receive_size);
    pools.sends.set_block_size(send_size);
    pools.borrowed = true;
    return pools;
}

void DeviceMemory::give_back(HeaderPools& pools) noexcept {
    pools.receives.reset();
    pools.sends.reset();
    pools.borrowed = false;
}

bool DeviceMemory::trim(Trim how) noexcept {
    bool freed = domain_.buffers().trim(how == Trim::spares);
    for (HeaderPools& pools : header_pools_) {
        for (HeaderPool* pool : {&pools.receives, &pools.sends}) {
            freed =
                (pools.borrowed || how == Trim::spares ? pool->trim() : pool->release()) || freed;
        }
    }
    return freed;
}

}  // namespace xprtrdma::mr
