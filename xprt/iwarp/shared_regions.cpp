#include "xprt/iwarp/shared_regions.hpp"

#include <thread>

#include "base/inlining.hpp"

namespace xprtrdma::xprt::iwarp {

int SharedRegions::register_region(MutableBytes memory, mr::Access access,
                                   mr::Region& region) noexcept {
    const std::lock_guard changing(change_mutex_);
    const std::lock_guard lock(table_mutex_);
    return table_.register_region(memory, access, region);
}

int SharedRegions::deregister_region(const mr::Region& region) noexcept {
    const std::lock_guard changing(change_mutex_);
    {
        const std::lock_guard lock(table_mutex_);
        if (const int code = table_.deregister_region(region)) {
            return code;
        }
        ++removals_;
    }
    // A reader raises its count and then checks its ticket. Here the ticket has been revoked, with
    // a relaxed store, and the counts are checked next. The fence keeps those two in order, so that
    // either the reader sees that its ticket is revoked or this thread sees that it has entered.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    for (const KeyReader& reader : readers_) {
        const std::uint64_t turn = reader.turns_;
        while (turn % 2 == 1 && reader.turns_ == turn) {
            std::this_thread::yield();
        }
    }
    return 0;
}

KeyReader::KeyReader(SharedRegions& regions) noexcept : regions_(regions) {
    const std::lock_guard changing(regions_.change_mutex_);
    regions_.readers_.push_back(*this);
}

KeyReader::~KeyReader() {
    const std::lock_guard changing(regions_.change_mutex_);
    regions_.readers_.remove(*this);
}

XPRTRDMA_SIDE_PATH const Ticket* KeyReader::find(std::uint32_t key) noexcept {
    if (const auto known = known_.find(key); known != known_.end() && !known->second.revoked()) {
        return &known->second;
    }
    const std::lock_guard lock(regions_.table_mutex_);
    if (std::exchange(removals_, regions_.removals_) != regions_.removals_) {
        known_.clear();
    }
    const TaggedBuffer* const region = regions_.table_.find(key);
    if (region == nullptr) {
        return nullptr;
    }
    latest_ = Ticket(*region);
    try {
        known_.emplace(key, latest_);
    } catch (const std::bad_alloc&) {
        // The next access asks again.
    }
    return &latest_;
}

}  // namespace xprtrdma::xprt::iwarp
