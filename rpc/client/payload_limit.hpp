#pragma once

// Unless maxpayload is given, it is 1 MiB, which every server can carry because Linux's client
// sends that much. An NFS call may have up to 4 MiB if the server shows that it can carry them:
//
// - It sends private data when it connects (RFC 8797). NFS-Ganesha, which aborts on a segment over
//   1 MiB, and FreeBSD, which disconnects, send none.
// - It states a limit of over 1 MiB, and of no more than 4 MiB. Linux works that out for the
//   transport on which it is asked. NFS-Ganesha's 64 MiB and Vitastor's 128 MiB are the same for
//   every transport, and so say nothing about RDMA.

#include "rpc/binding/binding.hpp"
#include "rpc/options/options.hpp"

namespace xprtrdma::rpc {

/// What one client knows of its server's payloads.
class PayloadLimit {
public:
    /// Larger payloads are offered only while this much more can be pinned. A program that sizes
    /// its buffers by the offer may want to pin dozens of them.
    static constexpr std::size_t room_wanted = 32 * mr::largest_payload;

    explicit PayloadLimit(const Options& options) noexcept
        : usual_(options.transport.memory.max_payload),
          may_grow_(options.transport.memory.payload_may_grow) {}

    void note_connection(bool has_private_data) noexcept {
        has_private_data_ = has_private_data_ && has_private_data;
    }
    /// Returns the payload that the limits in this reply can stand for.
    std::size_t note_limits(const nfs::StatedLimits& stated) noexcept;
    /// A program has been told that it may use more than the usual payload.
    static void note_offer() noexcept;

    /// The option's value.
    [[nodiscard]] std::size_t usual() const noexcept { return usual_; }
    /// The most that the server has shown that it can carry.
    [[nodiscard]] std::size_t proven() const noexcept {
        return is_ruled_out() ? usual_ : std::max(std::min(stated_, in_session_), usual_);
    }
    /// The limit for a call of `length` bytes. It is the usual one unless the call needs more.
    [[nodiscard]] std::size_t for_call(const CallShape& shape, std::size_t length) const noexcept {
        return std::max(length, shape.requested) > usual_ || shape.gss_wrapped
                   ? for_long_call(shape, length)
                   : usual_;
    }
    /// The length of a payload that only more than the usual limit can carry, or else 0.
    [[nodiscard]] XPRTRDMA_SLOW_PATH std::size_t oversized(const CallShape& shape,
                                                           std::size_t length) const noexcept;

private:
    [[nodiscard]] bool is_ruled_out() const noexcept {
        return !may_grow_ || !has_private_data_ || stated_ == usual_;
    }
    [[nodiscard]] XPRTRDMA_SLOW_PATH std::size_t for_long_call(const CallShape& shape,
                                                               std::size_t length) const noexcept;

    std::size_t usual_;
    bool may_grow_;
    bool has_private_data_ = true;
    /// The payload that the server's limits for READ and WRITE allow; 0 until it has stated them.
    std::size_t stated_ = 0;
    /// The payload that the latest session allows.
    std::size_t in_session_ = SIZE_MAX;
};

}  // namespace xprtrdma::rpc
