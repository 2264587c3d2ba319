#include "mr/pools/transport_memory.hpp"

namespace xprtrdma::mr {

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
    registry_.catch_up();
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
        std::make_unique<DeviceMemory>(registry_, quota_, domain, std::move(device)));
}

void TransportMemory::release_obsolete() noexcept {
    std::erase_if(devices_, [&](const std::unique_ptr<DeviceMemory>& memory) {
        const ServerMemory::DomainRegions& device = memory->device();
        return memory->users == 0 &&
               (device.protection_domain().lost() || &device.strategy() != &server_->strategy());
    });
}

void TransportMemory::bind(Loans& loans, DeviceMemory& device) noexcept {
    loans.device_ = &device;
    ++device.users;
    ++bound_;
    set_busy();
}

void TransportMemory::note_waiting(Loans& loans) noexcept {
    loans.waiting_ = true;
    waiting_.push_back(loans);
}

XPRTRDMA_SIDE_PATH void TransportMemory::unbind(Loans& loans) noexcept {
    loans.drop_unlent();
    if (std::exchange(loans.waiting_, false)) {
        waiting_.remove(loans);
    }
    --std::exchange(loans.device_, nullptr)->users;
    --bound_;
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
    registry_.forget_regions();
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
