#pragma once

#include <array>
#include <optional>

#include "base/bytes.hpp"

namespace xprtrdma::xprt {

constexpr std::size_t min_inline_size = kib;
constexpr std::size_t max_inline_size = 256 * kib;

/// What one side says of itself when connecting (RFC 8797 §4). The defaults are what a peer that
/// says nothing is taken to mean.
struct PrivateData {
    bool remote_invalidation = false;
    /// Multiples of 1 KiB, within the limits above.
    std::size_t send_size = min_inline_size;
    std::size_t receive_size = min_inline_size;

    [[nodiscard]] std::array<std::byte, 8> encode() const noexcept;
    /// None if the peer said nothing that is recognised.
    static std::optional<PrivateData> find(Bytes data) noexcept;
};

}  // namespace xprtrdma::xprt
