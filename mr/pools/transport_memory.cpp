#include "mr/pools/transport_memory.hpp"

#include <algorithm>

namespace xprtrdma::mr {
namespace {

// With one pool buffer of 8 KiB, these make the 64 KiB that an idle connection pins. Sends get
// the larger part: each time that they have filled their slab one is signalled, which costs a
// wake-up.
constexpr std::size_t first_receive_slab = 24 * kib;
constexpr std::size_t first_send_slab = 32 * kib;

}  // namespace

DeviceMemory::HeaderPools::HeaderPools(Domain& domain, std::size_t largest_call) noexcept
    : receives(domain, 0, first_receive_slab, largest_call),
      sends(domain, 0, first_send_slab, largest_call) {}

DeviceMemory::DeviceMemory(const RegistryView& holder, Quota& quota,
                           std::shared_ptr<ProtectionDomain> protection_domain,
                           std::shared_ptr<ServerMemory::DomainRegions> device, FaultLog& log)
    // A payload that starts inside a page, and a small buffer for its headers or its pad.
    : largest_call_(holder.server().settings().max_payload + 3 * page_size()),
      protection_domain_(std::move(protection_domain)),
      device_(std::move(device)),
      domain_(*protection_domain_, device_->strategy().pool_rights(), quota),
      regions_(holder, *device_, log) {}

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
    bool freed = domain_.buffers().trim(how == Trim::spares ? 1 : 0);
    for (HeaderPools& pools : header_pools_) {
        for (HeaderPool* pool : {&pools.receives, &pools.sends}) {
            freed =
                (pools.borrowed || how == Trim::spares ? pool->trim() : pool->release()) || freed;
        }
    }
    return freed;
}

void TransportMemory::add(const RegisteredMemory& memory) {
    try {
        server_->add(memory);
    } catch (const Error& error) {
        if (error.fault().code() != ENOMEM || !trim()) {
            throw;
        }
        server_->add(memory);
    }
    // Calls that are waiting can then use it.
    holder_.catch_up();
}

DeviceMemory& TransportMemory::on(const std::shared_ptr<ProtectionDomain>& domain) {
    std::shared_ptr<ServerMemory::DomainRegions> device = server_->attach(domain);
    for (const std::unique_ptr<DeviceMemory>& known : devices_) {
        if (&known->device() == device.get() &&
            &known->domain().protection_domain() == domain.get()) {
            return *known;
        }
    }
    return *devices_.emplace_back(
        std::make_unique<DeviceMemory>(holder_, quota_, domain, std::move(device), log_));
}

void TransportMemory::release_obsolete() noexcept {
    std::erase_if(devices_, [&](const std::unique_ptr<DeviceMemory>& memory) {
        const ServerMemory::DomainRegions& device = memory->device();
        return memory->users == 0 &&
               (device.protection_domain().lost() || &device.strategy() != &server_->strategy());
    });
}

void TransportMemory::bind(Staging& staging, DeviceMemory& device) noexcept {
    staging.device_ = &device;
    ++device.users;
    ++stagings_;
    set_busy();
}

void TransportMemory::note_waiting(Staging& staging) noexcept {
    staging.waiting_ = true;
    waiting_.push_back(staging);
}

XPRTRDMA_SIDE_PATH void TransportMemory::unbind(Staging& staging) noexcept {
    for (Staging::Part* part : {&staging.read, &staging.write, &staging.reply}) {
        part->registration.reset();
        part->buffer.reset();
        part->source = {};
        part->to_pin = {};
    }
    staging.destination = {};
    staging.replied = false;
    if (std::exchange(staging.waiting_, false)) {
        waiting_.remove(staging);
    }
    --std::exchange(staging.device_, nullptr)->users;
    --stagings_;
}

bool TransportMemory::clear_waiting() noexcept {
    const bool any = !waiting_.empty();
    while (!waiting_.empty()) {
        unbind(waiting_.front());
    }
    return any;
}

bool TransportMemory::trim() noexcept {
    const bool cleared = clear_waiting();
    return trim(Trim::everything) || cleared;
}

bool TransportMemory::trim(Trim how) noexcept {
    bool freed = false;
    for (const std::unique_ptr<DeviceMemory>& memory : devices_) {
        freed = memory->trim(how) || freed;
    }
    return freed;
}

void TransportMemory::trim_for_idling() noexcept {
    trim(Trim::spares);
    for (const std::unique_ptr<DeviceMemory>& memory : devices_) {
        memory->regions().clear();
    }
}

TransportMemory::Prospect TransportMemory::ask_others(const Failure& failure) noexcept {
    if (failure.cause == Failure::Cause::claimed) {
        return Prospect::behind_another;
    }
    const std::size_t returnable = user_.returnable_by_others();
    if (failure.cause != Failure::Cause::memlock || returnable == 0 ||
        !process_.has_room(failure.size, returnable)) {
        return Prospect::none;
    }
    return process_.claim(quota_) ? Prospect::next_in_line : Prospect::behind_another;
}

}  // namespace xprtrdma::mr
