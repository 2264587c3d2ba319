#pragma once

#include <algorithm>

#include "base/log.hpp"
#include "base/timer.hpp"
#include "mr/settings.hpp"

namespace xprtrdma::xprt {

/// A smaller buffer would save little, and would be too short for a peer that ignores a small
/// threshold. It is also what Linux uses.
constexpr std::size_t usual_buffer_size = 4 * kib;

/// What the options say to a transport or a responder.
struct Settings {
    mr::Settings memory;
    /// The inline threshold that is offered, for both directions; a multiple of 1 KiB.
    std::size_t inline_size = 8 * kib;
    /// Credits: what a requester asks for on each connection, and what a responder grants.
    std::uint32_t slots = 128;
    Duration connect_timeout = std::chrono::seconds(10);
    Level log = Level::off;

    // Requester only.
    /// The inline threshold of a server that sends no private data (RFC 8797 §5.1).
    std::size_t peer_inline_size = kib;
    /// Unfinished calls, sent or not.
    std::uint32_t max_queue = 4096;
    /// Chunks include their XDR pad, for servers that need it.
    bool pad = false;
    bool hard = true;
    Duration timeo = std::chrono::seconds(60);
    std::uint32_t retrans = 2;
    /// Reverse credits, once a callback program is registered.
    std::uint32_t callback_slots = 8;

    // Responder only.
    std::uint32_t max_connections = 256;
    /// The longest RPC call or reply.
    std::size_t max_message = 4 * mib + 4 * kib;

    /// The size of the buffers for messages of up to `agreed` bytes.
    [[nodiscard]] std::size_t buffer_size(std::size_t agreed) const noexcept {
        return std::min(inline_size, std::max(agreed, usual_buffer_size));
    }
};

}  // namespace xprtrdma::xprt
