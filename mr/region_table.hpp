#pragma once

#include <map>

#include "mr/registration.hpp"

namespace xprtrdma::mr {

/// The memory that the application registered, on one device. It holds only what it was told to:
/// a cache of addresses seen would go stale on munmap.
class RegionTable : Immovable {
public:
    struct Entry {
        MutableBytes memory;
        Registration registration;
    };

    explicit RegionTable(Domain& domain) noexcept : domain_(domain) {}

    /// Does nothing if it is there already. Throws Error.
    void add(MutableBytes memory);
    void remove(const std::byte* start) noexcept { entries_.erase(address_of(start)); }

    /// The entry that holds all of `memory`, or null.
    [[nodiscard]] const Entry* find(Bytes memory) const noexcept {
        const auto at = entries_.lower_bound(address_of(memory.data()));
        if (at == entries_.end() ||
            address_of(memory.data()) + memory.size() > at->first + at->second.memory.size()) {
            return nullptr;
        }
        return &at->second;
    }

private:
    Domain& domain_;
    /// Descending, so that lower_bound gives the last entry that starts at or before an address.
    std::map<std::uint64_t, Entry, std::greater<>> entries_;
};

}  // namespace xprtrdma::mr
