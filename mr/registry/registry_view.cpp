#include "mr/registry/registry_view.hpp"

#include <cerrno>

namespace xprtrdma::mr {

RegistryView::RegistryView(ServerMemory& server, FaultLog& log) noexcept
    : server_(server), log_(log) {
    std::ignore = counts_registered_memory();
}

RegistryView::~RegistryView() {
    const RegistryView* self = this;
    server_.counting_view_.compare_exchange_strong(self, nullptr);
    server_.forget(*this);
}

// The first transport has that job. Once it is closed, the first to ask takes over.
bool RegistryView::counts_registered_memory() const noexcept {
    const RegistryView* counting = server_.counting_view_;
    return counting == this ||
           (counting == nullptr && server_.counting_view_.compare_exchange_strong(counting, this));
}

void RegistryView::catch_up() noexcept {
    if (const std::uint64_t present = server_.generation(); generation_ != present) {
        generation_ = present;
        known_.clear();
    }
}

/// Visits the registered ranges that `piece` overlaps. False if it meets memory that is not known.
template <typename Visit>
bool RegistryView::each_known(Bytes piece, Visit visit) const {
    std::uint64_t address = address_of(piece.data());
    const std::uint64_t end = address + piece.size();
    for (auto next = known_.upper_bound(address); next != known_.end(); ++next) {
        const Known& stretch = next->second;
        if (stretch.start > address) {
            break;
        }
        if (stretch.count) {
            visit(stretch);
        }
        if (stretch.end >= end) {
            return true;
        }
        address = stretch.end;
    }
    return false;
}

/// Throws std::bad_alloc.
bool RegistryView::hold_known(const Scatter& memory, Holds& holds) const {
    return memory.each([&](Bytes piece) {
        return each_known(piece, [&](const Known& range) {
            ++holds.counts_.emplace_back(range.count.get())->calls;
        });
    });
}

XPRTRDMA_SIDE_PATH Failure RegistryView::hold_ranges(const Scatter& message,
                                                     const Scatter& destination,
                                                     Holds& holds) noexcept {
    try {
        const bool held = holds.counts_.empty()
                              ? hold_known(message, holds) && hold_known(destination, holds)
                              : holds.generation_ == generation_;
        if (held && generation_ == server_.generation()) {
            holds.generation_ = generation_;
            return {};
        }
    } catch (const std::bad_alloc&) {
        // hold_under_lock() tries again, and reports the failure.
    }
    return hold_under_lock(message, destination, holds);
}

Failure RegistryView::hold_under_lock(const Scatter& message, const Scatter& destination,
                                      Holds& holds) noexcept {
    // Nobody can deregister between the release and the new holds.
    const std::lock_guard lock(server_.mutex_);
    holds.release();
    catch_up();
    try {
        for (const Scatter* memory : {&message, &destination}) {
            learn(*memory);
            hold_known(*memory, holds);
        }
    } catch (const std::bad_alloc&) {
        holds.release();
        return {Failure::Cause::heap, ENOMEM, sizeof(Known)};
    }
    holds.generation_ = generation_;
    return {};
}

/// Needs the ServerMemory's lock. Throws std::bad_alloc.
void RegistryView::learn(const Scatter& memory) {
    memory.each([&](Bytes piece) {
        std::uint64_t address = address_of(piece.data());
        const std::uint64_t end = address + piece.size();
        while (address < end) {
            const Known stretch{server_.stretch_at(address, *this)};
            address = stretch.end;
            known_.emplace(address, stretch);
        }
        return true;
    });
}

RegistryView::Found RegistryView::ask_for_region(DomainRegions& device, Known& range) noexcept {
    const Region* region = nullptr;
    if (const Failure failure = server_.region_of(device, *range.memory, region)) {
        if (range.is_dmabuf) {
            // Nothing can stand in for a dma-buf, so this call fails and the next tries again.
            return {range.memory, nullptr, failure};
        }
        Fault fault;
        server_.quota().explain(failure, device.protection_domain(), fault);
        log_.remember(fault);
        log_.say(Level::warning, "registered memory is copied or pinned for each call for now: %s",
                 fault.text());
    }
    try {
        range.regions.emplace_back(&device, region);
    } catch (const std::bad_alloc&) {
        // The next call asks again.
    }
    return {range.memory, region};
}

void RegistryView::forget_regions() noexcept {
    for (auto& [end, range] : known_) {
        range.regions.clear();
    }
}

Bytes RegistryView::dmabuf_under(Bytes piece) const noexcept {
    Bytes first;
    const bool known =
        generation_ == server_.generation() && each_known(piece, [&](const Known& range) {
            if (range.is_dmabuf && first.empty()) {
                first = {pointer_to(range.start), range.end - range.start};
            }
        });
    return known ? first : server_.dmabuf_under(piece);
}

}  // namespace xprtrdma::mr
