#pragma once

#include "base/scatter.hpp"
#include "mr/mw_pool.hpp"
#include "mr/pools/device_memory.hpp"
#include "mr/staging.hpp"

namespace xprtrdma::mr {

/// What every NFS server must accept in one chunk (RFC 8267 §6.4.2).
constexpr std::size_t max_segments = 16;

/// One payload, lent to the peer in one direction for one call. It becomes one chunk on the wire.
class Loan : Immovable {
public:
    [[nodiscard]] const List<Mw>& mws() const noexcept { return mws_; }
    [[nodiscard]] std::size_t segments() const noexcept { return mws_.size(); }
    /// Whether the peer has the application's own memory, and not a pool buffer.
    [[nodiscard]] bool in_place() const noexcept { return !mws_.empty() && in_place_; }

    /// The whole pool buffer, if one was lent; else empty. Read it only after Lender::take_back.
    [[nodiscard]] MutableBytes buffer() const noexcept {
        return buffer_ && !in_place_ ? buffer_->memory() : MutableBytes();
    }
    void return_buffer() noexcept { buffer_.reset(); }
    BufferPool::Lease take_buffer() noexcept { return std::move(buffer_); }
    /// Until this is called with null, lending takes from `part` whatever fits.
    void offer(Staging::Part* part) noexcept { staged_ = part; }

private:
    friend class Lender;
    List<Mw> mws_;
    bool in_place_ = false;
    /// It holds the payload or, for a loan in place, at most the pad.
    BufferPool::Lease buffer_;
    Staging::Part* staged_ = nullptr;
};

/// What a loan must be like, beyond its bytes.
struct Terms {
    /// Memory that needs more is copied through a pool buffer.
    std::size_t most_segments = max_segments;
    /// A pool buffer that stands in for the memory has room for the XDR pad too.
    bool pad_room = false;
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

    // These two set aside the slow work of lend() and lend_buffer(), and return whether there is
    // any.
    bool plan(Staging::Part& part, const Scatter& memory, Access access, Terms terms = {}) noexcept;
    bool plan_buffer(Staging::Part& part, std::size_t length, Access access,
                     std::size_t headroom = 0) noexcept;
    /// Moves the region that was made for the loan, if there is one, to `part`. If that region has
    /// a remote key, unmap() no longer revokes it.
    void hand_back(Loan& loan, Staging::Part& part) const noexcept;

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
    /// Revokes the keys that are still live, each once only, and adds their number to `count`.
    static Unmapped unmap(Loan& loan, WindowQueue& queue, std::uint64_t& count) noexcept;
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
    bool plan_pin(Staging::Part& part, MutableBytes memory, Access rights) const noexcept;
    XPRTRDMA_SIDE_PATH static void take_staged_region(Mw& mw, Staging::Part& part) noexcept;

    DeviceMemory& device_;
    Domain& domain_;
    const Strategy& strategy_;
    Counters& counters_;
    std::size_t copy_limit_;
    std::size_t mw_room_;
    bool remote_invalidation_;
    bool page_lists_;
    bool any_thread_may_pin_;
    MwPool pool_;
};

}  // namespace xprtrdma::mr
