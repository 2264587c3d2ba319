#pragma once

#include "xprt/iwarp/queues.hpp"

// MPA's start-up frames, and what they settle (RFC 5044 §7.1, RFC 6581 §9).
namespace xprtrdma::xprt::iwarp {

enum class Role : std::uint8_t { initiator, responder };

constexpr std::size_t startup_header_size = 20;
constexpr std::size_t enhanced_size = 4;
/// It counts the enhanced words.
constexpr std::size_t max_private_data = 512;
constexpr std::size_t max_startup_size = startup_header_size + max_private_data;

struct Startup {
    bool markers = false;
    bool crc = false;
    bool rejected = false;
    std::uint8_t revision = 2;
    /// Whether the fields from here to `ord` are present.
    bool enhanced = true;
    bool peer_to_peer = false;
    bool ready_by_send = false;
    bool ready_by_write = false;
    bool ready_by_read = false;
    std::uint16_t ird = read_depth;
    std::uint16_t ord = read_depth;
    Bytes private_data{};
};

struct StartupCheck {
    enum class Problem : std::uint8_t { none, not_mpa, revision, length };
    Problem problem = Problem::none;
    /// How long the frame is, as far as its first bytes tell.
    std::size_t size = startup_header_size;
};

/// Judges any beginning of a frame.
StartupCheck check_startup(Bytes beginning, Role sender) noexcept;
/// Needs a whole frame that passed the check.
Startup decode_startup(Bytes frame) noexcept;
/// Returns the frame's length. The caller keeps the private data within the limit.
std::size_t encode_startup(std::span<std::byte, max_startup_size> frame, const Startup& startup,
                           Role sender) noexcept;

Startup reply_to(const Startup& request, bool want_crc) noexcept;
/// Whether the reply asks only for what our request offered.
bool acceptable_reply(const Startup& reply) noexcept;
Terms settle(const Startup& ours, const Startup& theirs) noexcept;

}  // namespace xprtrdma::xprt::iwarp
