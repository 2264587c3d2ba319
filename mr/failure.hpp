#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>

namespace xprtrdma::mr {

constexpr const char* unproven_payload_remedy =
    "the server has not shown that it can carry more, and NFS-Ganesha aborts if it is tried, so "
    "ask for less, or raise maxpayload if you know that yours can";

/// Why memory could not be allocated, pinned or lent; false if it could. It is small enough to
/// return from every step of a call. Quota::explain() puts it into words.
struct [[nodiscard]] Failure {
    enum class Cause : std::uint8_t {
        none,
        /// The library's own limit, the option maxpinned.
        maxpinned,
        /// The process's limit, `ulimit -l`.
        memlock,
        /// Another transport of this process is waiting for locked memory, and goes first.
        claimed,
        /// More send or receive buffers would leave no room for one largest call.
        ring_limit,
        heap,
        /// The device refused a region, a window or a dma-buf; `code` is its errno.
        region_refused,
        window_refused,
        dmabuf_refused,
        too_long,
        /// The payload is over maxpayload, and this server has not shown that it can carry that.
        too_long_for_server,
        too_scattered,
        /// Only a copy would do, and the processor may not touch the memory.
        not_copyable,
    };

    Cause cause = Cause::none;
    int code = 0;
    /// How many bytes were wanted.
    std::size_t size = 0;

    explicit operator bool() const noexcept { return cause != Cause::none; }

    /// Whether it is a limit on pinned memory, so that unpinning other memory could help.
    [[nodiscard]] bool is_shortage() const noexcept {
        return cause == Cause::maxpinned || cause == Cause::memlock || cause == Cause::claimed;
    }
    /// Whether the heap or the device has run out, which other processes may end at any time.
    [[nodiscard]] bool is_exhaustion() const noexcept {
        return cause == Cause::heap ||
               ((cause == Cause::region_refused || cause == Cause::window_refused) &&
                (code == ENOMEM || code == EAGAIN));
    }
    /// Whether the same request will always fail.
    [[nodiscard]] bool is_permanent() const noexcept {
        return cause == Cause::too_long || cause == Cause::too_long_for_server ||
               cause == Cause::too_scattered || cause == Cause::not_copyable;
    }
};

}  // namespace xprtrdma::mr
