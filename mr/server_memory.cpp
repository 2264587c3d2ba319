#include "mr/server_memory.hpp"

#include <cerrno>

namespace xprtrdma::mr {

ServerMemory::ServerMemory(const Settings& settings, LockedMemory& process) noexcept
    : settings_(settings), quota_(settings.max_pinned, process), choice_(settings.strategy) {}

ServerMemory::ServerMemory(const ServerMemory& parents, LockedMemory& process)
    : settings_(parents.settings_),
      quota_(settings_.max_pinned, process),
      choice_(parents.choice_),
      dmabufs_(parents.dmabufs_.load()),
      registered_(parents.registered_) {}

std::shared_ptr<ServerMemory::DomainRegions> ServerMemory::attach(
    const std::shared_ptr<ProtectionDomain>& domain) {
    const std::lock_guard lock(mutex_);
    const Strategy& strategy = choice_.for_device(*domain);
    const auto same = [&](const DomainRegions& known) {
        return known.domain_ == domain && &known.strategy_ == &strategy;
    };
    return devices_.share(same, domain, strategy);
}

void ServerMemory::add(const RegisteredMemory& memory) {
    const MutableBytes range = memory.range;
    const std::lock_guard lock(mutex_);
    const auto next = registered_.lower_bound(range.data());
    if ((next != registered_.end() && overlap(next->second.range, range)) ||
        (next != registered_.begin() && overlap(std::prev(next)->second.range, range))) {
        throw Error(EEXIST, "cannot register %s at %p: part of it is registered already",
                    SizeText(range.size()).c_str(), static_cast<void*>(range.data()));
    }
    {
        const ForkLock fork_lock;
        registered_.emplace(range.data(), memory);
        dmabufs_ += memory.dmabuf ? 1 : 0;
    }
    ++generation_;
    Fault fault;
    devices_.each([&](DomainRegions& device) {
        const Region* region = nullptr;
        if (!fault && !device.domain_->lost()) {
            quota_.explain(pin(device, memory, region), *device.domain_, fault);
        }
    });
    if (fault) {
        erase(range.data());
        throw Error(fault);
    }
}

MutableBytes ServerMemory::range_at(const std::byte* start) const noexcept {
    const std::lock_guard lock(mutex_);
    const auto found = registered_.find(start);
    return found != registered_.end() ? found->second.range : MutableBytes{};
}

void ServerMemory::remove(const std::byte* start) noexcept {
    const std::lock_guard lock(mutex_);
    erase(start);
}

void ServerMemory::erase(const std::byte* start) noexcept {
    ++generation_;
    devices_.each([&](DomainRegions& device) { device.regions_.erase(start); });
    const ForkLock fork_lock;
    if (const auto erased = registered_.extract(start); erased && erased.mapped().dmabuf) {
        --dmabufs_;
    }
}

Bytes ServerMemory::dmabuf_under(Bytes piece) const noexcept {
    const std::lock_guard lock(mutex_);
    auto at = registered_.upper_bound(piece.data());
    if (at != registered_.begin()) {
        --at;
    }
    for (; at != registered_.end() && at->first < piece.data() + piece.size(); ++at) {
        if (at->second.dmabuf && overlap(at->second.range, piece)) {
            return at->second.range;
        }
    }
    return {};
}

ServerMemory::Found ServerMemory::look_up(DomainRegions& device, std::uint64_t address) noexcept {
    const std::lock_guard lock(mutex_);
    const auto above = registered_.upper_bound(pointer_to(address));
    const std::uint64_t gap_end =
        above != registered_.end() ? address_of(above->first) : UINT64_MAX;
    if (above == registered_.begin()) {
        return {0, gap_end};
    }
    const RegisteredMemory& below = std::prev(above)->second;
    const std::uint64_t start = address_of(below.range.data());
    const std::uint64_t end = start + below.range.size();
    if (address >= end) {
        return {end, gap_end};
    }
    Found found{start, end, &below};
    found.failure = pin(device, below, found.region);
    return found;
}

/// Does nothing more if the memory is pinned on this device already.
Failure ServerMemory::pin(DomainRegions& device, const RegisteredMemory& memory,
                          const Region*& region) noexcept {
    try {
        const auto [at, added] = device.regions_.try_emplace(memory.range.data());
        if (added) {
            if (const Failure failure = back(device, memory, at->second)) {
                quota_.count_failure();
                device.regions_.erase(at);
                return failure;
            }
        }
        region = &at->second.region();
        return {};
    } catch (const std::bad_alloc&) {
        return {Failure::Cause::heap, ENOMEM, sizeof(Registration)};
    }
}

Failure ServerMemory::back(const DomainRegions& device, const RegisteredMemory& memory,
                           Registration& into) noexcept {
    const Strategy::Traits& strategy = device.strategy_.traits();
    if (memory.dmabuf) {
        // Without standing keys no call uses this region, but it shows now whether the device takes
        // the dma-buf, and keeps it pinned between calls.
        const Access access = strategy.has_standing_keys() ? strategy.backing : Access::local_write;
        return quota_.pin(*device.domain_, memory.part(memory.range), access, Charge::dmabuf, into);
    }
    if (strategy.backing == Access::none) {
        return {};
    }
    return quota_.pin(*device.domain_, memory.range, strategy.backing, Charge::application, into);
}

}  // namespace xprtrdma::mr
