#include "mr/domains.hpp"

#include <cerrno>

namespace xprtrdma::mr {

std::shared_ptr<Domain> Domains::on(ProtectionDomain& device, const Strategy& strategy) {
    return domains_.share(
        [&](const Domain& known) { return &known.protection_domain() == &device; }, device,
        strategy.traits().backing, budget_, counters_);
}

void Domains::restore(Domain& domain, const Log& log) noexcept {
    for (const Registered& each : oldest_first_) {
        try {
            domain.regions().add(each.memory);
        } catch (const std::exception& error) {
            log.say(Level::warning, "registered memory is now used as plain memory: %s",
                    error.what());
        }
    }
}

void Domains::add(MutableBytes memory) {
    const auto next = registered_.lower_bound(memory.data());
    if ((next != registered_.end() && overlap(next->second.memory, memory)) ||
        (next != registered_.begin() && overlap(std::prev(next)->second.memory, memory))) {
        throw Error(EEXIST, "cannot register %s at %p: part of it is registered already",
                    SizeText(memory.size()).c_str(), static_cast<void*>(memory.data()));
    }
    oldest_first_.push_back(
        registered_.emplace(memory.data(), Registered{{}, memory}).first->second);
    try {
        domains_.each([&](Domain& domain) { domain.regions().add(memory); });
    } catch (...) {
        remove(memory.data());
        throw;
    }
}

MutableBytes Domains::find(const std::byte* start) const noexcept {
    const auto found = registered_.find(start);
    return found != registered_.end() ? found->second.memory : MutableBytes{};
}

void Domains::remove(const std::byte* start) noexcept {
    if (const auto found = registered_.find(start); found != registered_.end()) {
        oldest_first_.remove(found->second);
        registered_.erase(found);
    }
    domains_.each([&](Domain& domain) { domain.regions().remove(start); });
}

bool Domains::trim() noexcept {
    bool freed = false;
    domains_.each([&](Domain& domain) { freed = domain.buffers().trim() || freed; });
    return freed;
}

}  // namespace xprtrdma::mr
