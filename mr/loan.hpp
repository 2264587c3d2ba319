#pragma once

#include "base/scatter.hpp"
#include "mr/mw.hpp"
#include "mr/pools/buffer_pool.hpp"

namespace xprtrdma::mr {

class DeviceMemory;

/// A shorter copy costs less than letting go of a lock and taking it again.
constexpr std::size_t longest_locked_copy = 8 * kib;

/// One payload, lent to the peer in one direction for one call. It becomes one chunk on the wire.
class Loan : Immovable {
public:
    [[nodiscard]] const List<Mw>& mws() const noexcept { return mws_; }
    [[nodiscard]] std::size_t segments() const noexcept { return mws_.size(); }
    /// Whether the peer has the application's own memory, and not a pool buffer.
    [[nodiscard]] bool in_place() const noexcept { return !mws_.empty() && in_place_; }

    /// The whole pool buffer, if one was lent; else empty. Read it only after the fence.
    [[nodiscard]] MutableBytes buffer() const noexcept {
        return buffer_ && !in_place_ ? buffer_->memory() : MutableBytes();
    }
    void return_buffer() noexcept { buffer_.reset(); }
    /// The region that it owns before it is lent or after, while it has no MW.
    [[nodiscard]] const Registration& registration() const noexcept { return registration_; }

private:
    friend class Lender;
    friend class Loans;

    List<Mw> mws_;
    bool in_place_ = false;
    /// It holds the payload or, for a loan in place, at most the pad.
    BufferPool::Lease buffer_;
    Registration registration_;
    // What Lender::reserve has left to be copied into the buffer, and to be pinned.
    Scatter to_copy_;
    MutableBytes to_pin_;
    Access rights_ = Access::none;
};

/// The loans of one call. A loan's MWs belong to a connection, but its buffer and its region only
/// to a device. While it has no MW, its call's own thread can therefore copy, pin and unpin for it,
/// and other threads go on using the transport. The steps in brackets are the transport's:
///
///     (reserve), prepare(), (lend, the reply, take back the MWs), unpin(), (clear)
///
/// Preparing is optional: whatever a loan lacks is done as it is lent.
class Loans : public Linked, Immovable {
public:
    /// The device whose buffers or regions the loans hold while on no connection; otherwise null.
    [[nodiscard]] const DeviceMemory* device() const noexcept { return device_; }
    [[nodiscard]] bool any_pinned() const noexcept {
        return read.registration_ || write.registration_ || reply.registration_;
    }
    [[nodiscard]] bool any_buffer() const noexcept {
        return read.buffer_ || write.buffer_ || reply.buffer_;
    }

    /// Copies and pins what was reserved.
    void prepare() noexcept;
    /// This is the fence if a region has a remote key. False if the device has refused.
    bool unpin() noexcept {
        return read.registration_.release() && write.registration_.release() &&
               reply.registration_.release();
    }

    Loan read;
    Loan write;
    Loan reply;

private:
    friend class TransportMemory;

    /// Gives up whatever no MW is using.
    void drop_unlent() noexcept;

    DeviceMemory* device_ = nullptr;
    /// Whether their call is waiting to be sent, so that the transport may clear them at any time.
    bool waiting_ = false;
};

}  // namespace xprtrdma::mr
