#pragma once

#include "mr/loan.hpp"
#include "mr/mw_pool.hpp"
#include "mr/pools/device_memory.hpp"

namespace xprtrdma::mr {

/// What every NFS server must accept in one chunk (RFC 8267 §6.4.2).
constexpr std::size_t max_segments = 16;

/// What a loan must be like, beyond its bytes.
struct Terms {
    /// Memory that needs more is copied through a pool buffer.
    std::size_t most_segments = max_segments;
    /// A pool buffer that stands in for the memory has room for the XDR pad too.
    bool pad_room = false;

    [[nodiscard]] std::size_t buffer_length(const Scatter& memory) const noexcept {
        return pad_room ? padded(memory.length()) : memory.length();
    }
};

/// What one chunk is to be made of.
struct Offer {
    enum class Source : std::uint8_t { none, memory, dmabuf, buffer };

    Source source = Source::none;
    Access access = Access::none;
    /// For the application's memory or dma-buf.
    Scatter memory{};
    Terms terms{};
    /// For a pool buffer.
    std::size_t length = 0;
    std::size_t headroom = 0;

    explicit operator bool() const noexcept { return source != Source::none; }
};

/// Lends memory to the peer of one connection, and takes it back:
///
///     lend, post, (the reply), unmap, (the completion, if it says so), take_back, return_buffer
///
/// take_back may also follow lend directly, or follow revoke_all and the end of the queue pair.
/// A function that fails leaves the loan empty.
class Lender : Immovable {
public:
    /// `remote_invalidation` is whether the peer was told that it may invalidate keys.
    Lender(DeviceMemory& device, const Strategy& strategy, const Settings& settings,
           bool remote_invalidation, Counters& counters) noexcept;

    /// Does nothing for an empty offer, and otherwise one of the next three.
    Failure lend(Loan& loan, const Offer& offer) noexcept {
        switch (offer.source) {
        case Offer::Source::memory:
            return lend(loan, offer.memory, offer.access, offer.terms);
        case Offer::Source::dmabuf:
            return lend_dmabuf(loan, offer.memory, offer.access, offer.terms);
        case Offer::Source::buffer:
            return lend_buffer(loan, offer.length, offer.access, offer.headroom);
        case Offer::Source::none:
            break;
        }
        return {};
    }
    /// Lends the host's `memory` in place, or a pool buffer of its length. For remote_read that
    /// buffer is a copy; for remote_write the caller copies out what the peer wrote.
    Failure lend(Loan& loan, const Scatter& memory, Access access, Terms terms = {}) noexcept;
    /// Lends memory that lies in dma-bufs, or partly so. It is never copied. The peer must not have
    /// been told that it may invalidate keys.
    XPRTRDMA_SLOW_PATH Failure lend_dmabuf(Loan& loan, const Scatter& memory, Access access,
                                           Terms terms = {}) noexcept;
    /// Lends `length` bytes of a pool buffer, which begin `headroom` bytes into it.
    Failure lend_buffer(Loan& loan, std::size_t length, Access access,
                        std::size_t headroom = 0) noexcept;
    /// Adds a segment into which the peer can write an XDR pad. Nobody reads those bytes.
    Failure lend_pad(Loan& loan) noexcept;

    // For a call whose own thread does the slow work: see Loans.
    /// There is never such work for an offer of up to so many bytes.
    [[nodiscard]] std::size_t longest_quick_offer() const noexcept { return longest_quick_offer_; }
    /// Notes what lending this offer would copy or pin, and takes the buffer for that. False if
    /// there is no such work.
    bool reserve(Loan& loan, const Offer& offer) noexcept;
    /// Whether Loans::unpin() would revoke a live key of the loan, after keep_region().
    [[nodiscard]] bool unpinning_revokes(const Loan& loan) const noexcept;
    /// Moves the region of the loan's first MW to the loan, so that it outlasts take_back().
    void keep_region(Loan& loan) const noexcept {
        if (!loan.mws_.empty() && loan.mws_.front().registration && any_thread_may_pin_) {
            loan.registration_.take_from(loan.mws_.front().registration);
        }
    }

    /// Gives a loan new keys, after those that it had have been revoked.
    Failure map(Loan& loan) noexcept;
    /// Returns how many of the loan's keys are now live: all but the standing ones.
    static std::size_t post(Loan& loan, WindowQueue& queue) noexcept {
        std::size_t live = 0;
        for (Mw& mw : loan.mws_) {
            mw.live = mw.strategy->post(mw, queue);
            live += mw.live ? 1 : 0;
        }
        return live;
    }

    /// Notes that the peer invalidated `key`. False if that is no key of this loan that it may.
    bool invalidated(Loan& loan, std::uint32_t key) const noexcept;
    /// Revokes the keys that are still live, each once only.
    static Unmapped unmap(Loan& loan, WindowQueue& queue) noexcept;
    void take_back(Loan& loan) noexcept {
        while (!loan.mws_.empty()) {
            retire(loan.mws_.pop_front());
        }
    }

    /// The first step of the fence on a broken connection. No lend may follow.
    void revoke_all() noexcept { pool_.free_windows(); }

private:
    Failure lend_copy(Loan& loan, const Scatter& memory, Access access, Terms terms) noexcept;
    Failure gather(Loan& loan, Bytes piece, const Region* backing, Access access,
                   bool page_lists) noexcept;
    void retire(Mw& mw) noexcept;
    [[nodiscard]] bool worth_pinning(const Scatter& memory) const noexcept {
        return memory.length() > copy_limit_;
    }
    bool reserve_buffer(Loan& loan, std::size_t length, Access access,
                        std::size_t headroom) noexcept;
    bool reserve_region(Loan& loan, MutableBytes memory, Access rights) const noexcept;
    XPRTRDMA_SIDE_PATH static void use_prepared_region(Loan& loan) noexcept;

    DeviceMemory& device_;
    Domain& domain_;
    const Strategy& strategy_;
    Counters& counters_;
    std::size_t copy_limit_;
    std::size_t longest_quick_offer_;
    std::size_t mw_room_;
    bool remote_invalidation_;
    bool page_lists_;
    bool any_thread_may_pin_;
    MwPool pool_;
};

}  // namespace xprtrdma::mr
