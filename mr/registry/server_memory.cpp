#include "mr/registry/server_memory.hpp"

#include <cerrno>

#include "mr/registry/registry_view.hpp"

namespace xprtrdma::mr {

ServerMemory::ServerMemory(const Settings& settings, LockedMemory& process) noexcept
    : choice_(settings.strategy), settings_(settings), quota_(settings.max_pinned, process) {}

ServerMemory::ServerMemory(const ServerMemory& parents, LockedMemory& process)
    : generation_(parents.registered_.empty() ? 0 : 1),
      dmabufs_(parents.dmabufs_.load()),
      ever_registered_(!parents.registered_.empty()),
      choice_(parents.choice_),
      settings_(parents.settings_),
      quota_(settings_.max_pinned, process) {
    for (const auto& [start, entry] : parents.registered_) {
        registered_.emplace(start, Entry{entry.memory, entry.copy});
    }
}

std::shared_ptr<ServerMemory::DomainRegions> ServerMemory::attach(
    const std::shared_ptr<ProtectionDomain>& domain) {
    const Strategy& strategy = choice_.for_device(*domain);
    const std::shared_ptr<ProtectionDomain> part =
        domain->shared_part(strategy.registered_rights());
    const std::shared_ptr<ProtectionDomain>& home = part ? part : domain;
    const auto same = [&](const DomainRegions& known) {
        return known.domain_ == home && &known.strategy_ == &strategy;
    };
    const std::lock_guard lock(mutex_);
    return devices_.share(same, home, strategy, settings_.strategy);
}

void ServerMemory::add(const RegisteredMemory& memory) {
    const MutableBytes range = memory.range;
    const std::lock_guard lock(mutex_);
    const auto next = registered_.lower_bound(range.data());
    if ((next != registered_.end() && overlap(next->second.memory.range, range)) ||
        (next != registered_.begin() && overlap(std::prev(next)->second.memory.range, range))) {
        throw Error(EEXIST, "cannot register %s at %p: part of it is registered already",
                    SizeText(range.size()).c_str(), static_cast<void*>(range.data()));
    }
    {
        const ForkLock fork_lock;
        registered_.emplace(range.data(), Entry{memory});
        dmabufs_ += memory.dmabuf ? 1 : 0;
    }
    ever_registered_ = true;
    Fault fault;
    devices_.each([&](DomainRegions& device) {
        const Region* region = nullptr;
        // A region that no call may use would only take locked memory from the calls.
        const bool useful = memory.dmabuf || device.in_place_ == InPlace::always;
        if (!fault && useful && !device.domain_->lost()) {
            quota_.explain(pin(device, memory, region), *device.domain_, fault);
        }
    });
    if (fault) {
        erase(range.data());
        throw Error(fault);
    }
    // Only now, so that the clones' warm calls need not wait for the pinning.
    ++generation_;
}

void ServerMemory::remove(const std::byte* start) {
    const std::lock_guard lock(mutex_);
    const auto found = registered_.find(start);
    if (found == registered_.end()) {
        throw Error(ENOENT, "cannot deregister %p: no registered memory starts there",
                    static_cast<const void*>(start));
    }
    const auto refuse_if_held = [&] {
        for (const auto& [view, count] : found->second.counts) {
            if (count->calls > 0) {
                throw Error(EBUSY, "cannot deregister %p: a call uses it; wait for it or cancel it",
                            static_cast<const void*>(start));
            }
        }
    };
    // The second look is the one that counts; see RegistryView. The first spares the clones their
    // caches.
    refuse_if_held();
    ++generation_;
    refuse_if_held();
    erase(start);
}

void ServerMemory::erase(const std::byte* start) noexcept {
    devices_.each([&](DomainRegions& device) { device.regions_.erase(start); });
    const ForkLock fork_lock;
    if (const auto erased = registered_.extract(start); erased.mapped().memory.dmabuf) {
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
        const RegisteredMemory& memory = at->second.memory;
        if (memory.dmabuf && overlap(memory.range, piece)) {
            return memory.range;
        }
    }
    return {};
}

void ServerMemory::set_dmabuf_copy(const std::byte* start, DmabufCopy copy) {
    const std::lock_guard lock(mutex_);
    const auto found = registered_.find(start);
    if (found == registered_.end() || !found->second.memory.dmabuf) {
        throw Error(ENOENT,
                    "cannot set a copy function for %p: no registered dma-buf starts there; give "
                    "the address that xprtrdma_register_dmabuf was given",
                    static_cast<const void*>(start));
    }
    const ForkLock fork_lock;
    found->second.copy = copy;
}

DmabufCopy ServerMemory::dmabuf_copy(const std::byte* start) const noexcept {
    const std::lock_guard lock(mutex_);
    const auto found = registered_.find(start);
    return found != registered_.end() ? found->second.copy : DmabufCopy{};
}

ServerMemory::Stretch ServerMemory::stretch_at(std::uint64_t address, const RegistryView& view) {
    const auto above = registered_.upper_bound(pointer_to(address));
    const std::uint64_t next = above != registered_.end() ? address_of(above->first) : UINT64_MAX;
    if (above == registered_.begin()) {
        return {0, next};
    }
    Entry& below = std::prev(above)->second;
    const std::uint64_t start = address_of(below.memory.range.data());
    const std::uint64_t end = start + below.memory.range.size();
    if (address >= end) {
        return {end, next};
    }
    auto own = below.counts.find(&view);
    if (own == below.counts.end()) {
        own = below.counts.emplace(&view, std::make_shared<HoldCount>()).first;
    }
    return {start, end, own->second, &below.memory, below.memory.dmabuf != nullptr};
}

Failure ServerMemory::region_of(DomainRegions& device, const RegisteredMemory& memory,
                                const Region*& region) noexcept {
    const std::lock_guard lock(mutex_);
    return pin(device, memory, region);
}

void ServerMemory::forget(const RegistryView& view) noexcept {
    // With nothing to forget it takes no lock, so a transport may fail to open under a ForkLock.
    if (view.generation() == 0) {
        return;
    }
    const std::lock_guard lock(mutex_);
    for (auto& [start, entry] : registered_) {
        entry.counts.erase(&view);
    }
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
    if (memory.dmabuf) {
        // Where no call uses this region, it still shows now whether the device takes the dma-buf,
        // and keeps it attached between calls.
        const Access rights =
            device.strategy_.for_dmabuf().registered_rights() | Access::local_write;
        return quota_.pin(*device.domain_, memory.part(memory.range), rights, Charge::dmabuf, into);
    }
    const Access rights = device.strategy_.registered_rights();
    return rights == Access::none
               ? Failure()
               : quota_.pin(*device.domain_, memory.range, rights, Charge::application, into);
}

}  // namespace xprtrdma::mr
