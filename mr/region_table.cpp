#include "mr/region_table.hpp"

#include "mr/domain.hpp"

namespace xprtrdma::mr {

void RegionTable::add(MutableBytes memory) {
    const auto [at, added] = entries_.try_emplace(address_of(memory.data()));
    if (!added) {
        return;
    }
    at->second.memory = memory;
    if (!domain_.back(memory, Charge::application, at->second.registration)) {
        entries_.erase(at);
        throw Error(domain_.fault());
    }
}

}  // namespace xprtrdma::mr
