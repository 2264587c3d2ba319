#pragma once

// Looking through the regions that the model knows.

#include <algorithm>
#include <vector>

#include "tests/adapters/model/control.h"

namespace test {

/// Those that exist now. No other thread may be registering.
inline std::vector<adapter_region> live_regions() {
    std::vector<adapter_region> regions(adapter_get_regions(nullptr, 0));
    adapter_get_regions(regions.data(), regions.size());
    return regions;
}

/// Those with any of these ADAPTER_USE bits.
inline std::vector<adapter_region> only_used_for(std::vector<adapter_region> regions,
                                                 unsigned use) {
    std::erase_if(regions, [&](const adapter_region& region) { return (region.uses & use) == 0; });
    return regions;
}

/// How many have any of these IBV_ACCESS bits.
inline std::size_t count_with(const std::vector<adapter_region>& regions, unsigned access) {
    return static_cast<std::size_t>(std::ranges::count_if(
        regions, [&](const adapter_region& region) { return (region.access & access) != 0; }));
}

}  // namespace test
