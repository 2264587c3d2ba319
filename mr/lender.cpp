#include "mr/lender.hpp"

#include <cerrno>

namespace xprtrdma::mr {

Lender::Lender(DeviceMemory& device, const Strategy& strategy, const Settings& settings,
               bool remote_invalidation, Counters& counters) noexcept
    : device_(device),
      domain_(device.domain()),
      strategy_(strategy),
      counters_(counters),
      copy_limit_(strategy.copy_limit(settings)),
      longest_quick_offer_(strategy.call_rights(Access::remote_write, true) == Access::none
                               ? std::min(copy_limit_, longest_locked_copy)
                               : 0),
      mw_room_(Mw::capacity_for(settings.longest_loan()) * page_size()),
      remote_invalidation_(remote_invalidation),
      page_lists_(domain_.protection_domain().maps_page_lists()),
      any_thread_may_pin_(domain_.protection_domain().any_thread_may_register()),
      pool_(domain_, strategy, settings.longest_loan(), counters) {}

XPRTRDMA_FAST_PATH Failure Lender::lend(Loan& loan, const Scatter& memory, Access access,
                                        Terms terms) noexcept {
    Failure failure;
    const bool gathered = memory.each([&](Bytes piece) {
        const Region* region = device_.find(piece).region;
        if (region == nullptr && !worth_pinning(memory)) {
            return false;
        }
        failure = gather(loan, piece, region, access, page_lists_);
        return !failure && loan.segments() <= terms.most_segments;
    });
    if (gathered) {
        failure = map(loan);
        if (!failure) {
            loan.in_place_ = true;
            return {};
        }
    }
    take_back(loan);
    // A copy also serves memory in too many pieces, and memory that cannot be pinned, such as a
    // read-only mapping. It does not help in a shortage, since it needs as much pinned again.
    return failure.is_shortage() ? failure : lend_copy(loan, memory, access, terms);
}

XPRTRDMA_SIDE_PATH Failure Lender::lend_copy(Loan& loan, const Scatter& memory, Access access,
                                             Terms terms) noexcept {
    const bool filled = loan.buffer_ && loan.to_copy_.same_as(memory);
    const Failure failure = lend_buffer(loan, terms.buffer_length(memory), access);
    if (!failure && access == Access::remote_read) {
        if (!filled) {
            memory.copy_to(loan.buffer().data());
        }
        counters_.copied_bytes += memory.length();
    }
    return failure;
}

Failure Lender::lend_dmabuf(Loan& loan, const Scatter& memory, Access access,
                            Terms terms) noexcept {
    const Strategy& strategy = strategy_.for_dmabuf();
    Failure failure;
    memory.each([&](Bytes piece) {
        const RegistryView::Found found = device_.find(piece);
        failure = found.failure ? found.failure : gather(loan, piece, found.region, access, false);
        return !failure;
    });
    for (Mw& mw : loan.mws_) {
        const RegisteredMemory* const registered = device_.find(mw.memory()).memory;
        mw.dmabuf = registered != nullptr && registered->dmabuf ? registered : nullptr;
        mw.strategy = &strategy;
    }
    // Another thread may have deregistered it just as the call was being submitted.
    if (!failure && std::ranges::none_of(loan.mws_, &Mw::dmabuf)) {
        failure = {Failure::Cause::not_copyable, EINVAL, memory.length()};
    }
    if (failure.cause == Failure::Cause::too_scattered || loan.segments() > terms.most_segments) {
        failure = {Failure::Cause::not_copyable, EINVAL, memory.length()};
    }
    if (!failure) {
        failure = map(loan);
    }
    if (failure) {
        take_back(loan);
    }
    loan.in_place_ = true;
    return failure;
}

XPRTRDMA_SIDE_PATH Failure Lender::lend_buffer(Loan& loan, std::size_t length, Access access,
                                               std::size_t headroom) noexcept {
    loan.in_place_ = false;
    Failure failure;
    if (!loan.buffer_ || loan.buffer_->memory().size() < headroom + length) {
        loan.return_buffer();
        failure = domain_.buffers().take(headroom + length, loan.buffer_);
    }
    if (!failure) {
        failure = gather(loan, loan.buffer().subspan(headroom, length), &loan.buffer_->region(),
                         access, false);
    }
    if (!failure) {
        failure = map(loan);
    }
    if (failure) {
        take_back(loan);
        loan.return_buffer();
    }
    return failure;
}

XPRTRDMA_SIDE_PATH Failure Lender::lend_pad(Loan& loan) noexcept {
    constexpr std::size_t xdr_unit = 4;
    Loan pad;
    const Failure failure = lend_buffer(pad, xdr_unit, Access::remote_write);
    if (failure) {
        take_back(loan);
    } else {
        loan.mws_.push_back(pad.mws_.pop_front());
        loan.buffer_ = std::move(pad.buffer_);
    }
    return failure;
}

/// Adds a piece to the loan's last MW as far as that can take it, and the rest to new MWs.
Failure Lender::gather(Loan& loan, Bytes piece, const Region* backing, Access access,
                       bool page_lists) noexcept {
    // Without a page list, a window lies inside one region, so a new region needs a new MW.
    if (!loan.mws_.empty() && (page_lists || loan.mws_.back().backing == backing)) {
        Mw& last = loan.mws_.back();
        const std::size_t taken = last.append(piece, page_lists);
        last.needs_page_list = last.needs_page_list || (taken > 0 && last.backing != backing);
        piece = piece.subspan(taken);
    }
    while (!piece.empty()) {
        if (loan.mws_.size() == max_segments) {
            return {Failure::Cause::too_scattered, EMSGSIZE};
        }
        if (const Failure failure = pool_.provide()) {
            return failure;
        }
        Mw& mw = pool_.take();
        loan.mws_.push_back(mw);
        mw.backing = backing;
        mw.access = access;
        mw.strategy = &strategy_;
        piece = piece.subspan(mw.append(piece));
    }
    return {};
}

Failure Lender::map(Loan& loan) noexcept {
    if (loan.registration_ && !loan.mws_.empty()) {
        use_prepared_region(loan);
    }
    for (Mw& mw : loan.mws_) {
        if (const Failure failure = mw.strategy->map(domain_, mw)) {
            return failure;
        }
    }
    return {};
}

bool Lender::reserve(Loan& loan, const Offer& offer) noexcept {
    if (offer.source != Offer::Source::memory) {
        return offer.source == Offer::Source::buffer &&
               reserve_buffer(loan, offer.length, offer.access, offer.headroom);
    }
    const Scatter& memory = offer.memory;
    MutableBytes piece;
    memory.each([&](MutableBytes first) {
        piece = first;
        return false;
    });
    const bool backed = device_.find(piece).region != nullptr;
    if (backed || worth_pinning(memory)) {
        return piece.size() == memory.length() &&
               reserve_region(loan, piece, strategy_.call_rights(offer.access, backed));
    }
    const std::size_t length = offer.terms.buffer_length(memory);
    const bool pins = reserve_buffer(loan, length, offer.access, 0);
    const bool copies =
        offer.access == Access::remote_read &&
        (pins || (length > longest_locked_copy && !domain_.buffers().take(length, loan.buffer_)));
    if (copies) {
        loan.to_copy_ = memory;
    }
    return pins || copies;
}

/// Takes a buffer only if the strategy pins that for each call.
bool Lender::reserve_buffer(Loan& loan, std::size_t length, Access access,
                            std::size_t headroom) noexcept {
    const Access rights = strategy_.call_rights(access, true);
    return rights != Access::none && any_thread_may_pin_ &&
           !domain_.buffers().take(headroom + length, loan.buffer_) &&
           reserve_region(loan, loan.buffer_->memory().subspan(headroom, length), rights);
}

bool Lender::reserve_region(Loan& loan, MutableBytes memory, Access rights) const noexcept {
    if (rights == Access::none || !any_thread_may_pin_) {
        return false;
    }
    // Only the first MW's part.
    const std::size_t room = mw_room_ - (address_of(memory.data()) & (page_size() - 1));
    loan.to_pin_ = memory.first(std::min(memory.size(), room));
    loan.rights_ = rights;
    return true;
}

/// The peer may be lent a region's own key, so it has to be just what mapping would have made.
void Lender::use_prepared_region(Loan& loan) noexcept {
    Mw& mw = loan.mws_.front();
    if (!mw.needs_page_list && mw.dmabuf == nullptr && mw.memory().data() == loan.to_pin_.data() &&
        mw.memory().size() == loan.to_pin_.size() &&
        loan.rights_ == mw.strategy->call_rights(mw.access, mw.backing != nullptr)) {
        mw.registration.take_from(loan.registration_);
    }
}

bool Lender::unpinning_revokes(const Loan& loan) const noexcept {
    if (loan.mws_.empty() || !any_thread_may_pin_) {
        return false;
    }
    const Mw& mw = loan.mws_.front();
    return mw.live && mw.registration &&
           allows(mw.strategy->call_rights(mw.access, false), mw.access);
}

bool Lender::invalidated(Loan& loan, std::uint32_t key) const noexcept {
    for (Mw& mw : loan.mws_) {
        if (remote_invalidation_ && mw.live && mw.key == key) {
            mw.live = false;
            return true;
        }
    }
    return false;
}

Unmapped Lender::unmap(Loan& loan, WindowQueue& queue) noexcept {
    Unmapped worst = Unmapped::now;
    for (Mw& mw : loan.mws_) {
        if (std::exchange(mw.live, false)) {
            worst = std::max(worst, mw.strategy->unmap(mw, queue));
        }
    }
    return worst;
}

void Lender::retire(Mw& mw) noexcept {
    mw.live = false;
    mw.clear();
    // One that the device will not let go of stays out of use until the pool is destroyed.
    if (mw.registration.release()) {
        pool_.give_back(mw);
    }
}

}  // namespace xprtrdma::mr
