#include "mr/mw_pool.hpp"

namespace xprtrdma::mr {

bool MwPool::grow() noexcept {
    const std::size_t first = all_.size();
    try {
        for (std::size_t i = 0; i < batch; ++i) {
            all_.push_back(std::make_unique<Mw>(max_payload_));
            strategy_.equip(domain_.protection_domain(), *all_.back());
        }
    } catch (...) {
        domain_.fault().capture();
        free_windows(first);
        all_.resize(first);
        return false;
    }
    for (const auto& mw : std::span(all_).subspan(first)) {
        free_.push_back(*mw);
    }
    counters_.mws_allocated += batch;
    return true;
}

void MwPool::free_windows(std::size_t first) noexcept {
    for (const auto& mw : std::span(all_).subspan(first)) {
        if (mw->window.handle != nullptr) {
            domain_.protection_domain().free_window(std::exchange(mw->window, {}));
        }
    }
}

}  // namespace xprtrdma::mr
