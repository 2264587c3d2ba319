#include "mr/lender.hpp"

#include <cerrno>

namespace xprtrdma::mr {

Lender::Lender(Domain& domain, const Strategy& strategy, const Settings& settings,
               Counters& counters)
    : domain_(domain),
      strategy_(strategy),
      counters_(counters),
      copy_limit_(settings.*strategy.traits().copy_limit),
      remote_invalidation_(remote_invalidation(strategy, settings)),
      pool_(domain, strategy, settings.max_payload, counters) {
    if (!pool_.grow()) {
        throw Error(domain.fault());
    }
}

[[gnu::hot, gnu::flatten]] bool Lender::lend(Loan& loan, const Scatter& memory, Access access,
                                             Terms terms) noexcept {
    const bool worth_pinning = memory.length() > copy_limit_;
    bool in_place = true;
    const bool gathered = memory.each([&](Bytes piece) {
        const RegionTable::Entry* entry = domain_.regions().find(piece);
        in_place = entry != nullptr || worth_pinning;
        return in_place &&
               gather(loan, piece, entry != nullptr ? &entry->registration.region() : nullptr,
                      access);
    });
    const bool too_many = loan.segments() > terms.most_segments;
    if (gathered && !too_many && map(loan)) [[likely]] {
        return true;
    }
    take_back(loan);
    // A copy also serves memory in too many pieces, and memory that cannot be pinned, such as a
    // read-only mapping. At a limit it would only need as much again.
    if (in_place && !too_many && domain_.fault().code() == ENOMEM) {
        return false;
    }
    if (!lend_buffer(loan, terms.pad_room ? padded(memory.length()) : memory.length(), access)) {
        return false;
    }
    if (access == Access::remote_read) {
        memory.copy_to(loan.buffer().data());
        counters_.copied_bytes += memory.length();
    }
    return true;
}

bool Lender::lend_buffer(Loan& loan, std::size_t length, Access access,
                         std::size_t headroom) noexcept {
    loan.buffer_ = domain_.buffers().take(headroom + length);
    if (loan.buffer_ &&
        gather(loan, loan.buffer().subspan(headroom, length), &loan.buffer_->region(), access) &&
        map(loan)) {
        return true;
    }
    take_back(loan);
    loan.return_buffer();
    return false;
}

bool Lender::lend_pad(Loan& loan) noexcept {
    constexpr std::size_t xdr_unit = 4;
    if (!pad_) {
        pad_ = domain_.buffers().take(xdr_unit);
    }
    Loan pad;
    const bool lent =
        pad_ &&
        gather(pad, pad_->memory().first(xdr_unit), &pad_->region(), Access::remote_write) &&
        map(pad);
    if (lent) {
        loan.mws_.push_back(pad.mws_.pop_front());
    } else {
        take_back(pad);
        take_back(loan);
    }
    return lent;
}

bool Lender::gather(Loan& loan, Bytes piece, const Region* backing, Access access) noexcept {
    // A window lies inside one region, so the edge of a region is a hole too.
    if (!loan.mws_.empty() && loan.mws_.back().backing == backing) {
        piece = piece.subspan(loan.mws_.back().append(piece));
    }
    while (!piece.empty()) {
        if (loan.mws_.size() == max_segments) {
            domain_.fault().set(EMSGSIZE, "a chunk needs more than %zu segments; raise maxpayload",
                                max_segments);
            return false;
        }
        Mw* mw = pool_.take();
        if (mw == nullptr) [[unlikely]] {
            return false;
        }
        loan.mws_.push_back(*mw);
        mw->backing = backing;
        mw->access = access;
        piece = piece.subspan(mw->append(piece));
    }
    return true;
}

bool Lender::map(Loan& loan) noexcept {
    for (Mw& mw : loan.mws_) {
        if (!strategy_.map(domain_, mw)) [[unlikely]] {
            return false;
        }
    }
    return true;
}

[[gnu::hot]] bool Lender::invalidated(Loan& loan, std::uint32_t key) const noexcept {
    for (Mw& mw : loan.mws_) {
        if (remote_invalidation_ && mw.live && mw.key == key) {
            mw.live = false;
            return true;
        }
    }
    return false;
}

Unmapped Lender::unmap(Loan& loan, WindowQueue& queue, std::uint64_t& count) noexcept {
    Unmapped worst = Unmapped::now;
    for (Mw& mw : loan.mws_) {
        if (std::exchange(mw.live, false)) {
            worst = std::max(worst, strategy_.unmap(mw, queue));
            ++count;
        }
    }
    return worst;
}

[[gnu::hot]] void Lender::retire(Mw& mw) noexcept {
    mw.live = false;
    mw.clear();
    // One that the device will not let go of stays out of use until the pool is destroyed.
    if (mw.registration.release()) {
        pool_.give_back(mw);
    }
}

}  // namespace xprtrdma::mr
