#include "mr/mw_pool.hpp"

namespace xprtrdma::mr {

Failure MwPool::grow() noexcept {
    const std::size_t first = all_.size();
    Failure failure;
    try {
        for (std::size_t i = 0; i < batch && !failure; ++i) {
            all_.push_back(std::make_unique<Mw>(max_payload_));
            failure = strategy_.equip(domain_.protection_domain(), *all_.back());
        }
    } catch (const std::bad_alloc&) {
        failure = {Failure::Cause::heap, ENOMEM, sizeof(Mw)};
    }
    if (failure) {
        free_windows(first);
        all_.resize(first);
        return failure;
    }
    for (const auto& mw : std::span(all_).subspan(first)) {
        free_.push_back(*mw);
    }
    counters_.mws_allocated += batch;
    return {};
}

void MwPool::free_windows(std::size_t first) noexcept {
    for (const auto& mw : std::span(all_).subspan(first)) {
        if (mw->window.handle != nullptr) {
            domain_.protection_domain().free_window(std::exchange(mw->window, {}));
        }
    }
}

}  // namespace xprtrdma::mr
