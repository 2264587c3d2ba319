#pragma once

#include <array>

#include "base/fault.hpp"
#include "xprt/iwarp/fpdu.hpp"

namespace xprtrdma::xprt::iwarp {

/// A Terminate's layer, error type and code (RFC 5040 §4.8, RFC 5041 §7.2, RFC 5044 §8).
enum class Cause : std::uint16_t {
    local = 0x0000,
    source_stag = 0x0100,
    source_bounds = 0x0101,
    access_rights = 0x0102,
    source_stream = 0x0103,
    source_wrap = 0x0104,
    cannot_invalidate = 0x0109,
    rdmap_version = 0x0205,
    opcode = 0x0206,
    malformed = 0x02ff,
    sink_stag = 0x1100,
    sink_bounds = 0x1101,
    sink_stream = 0x1102,
    sink_wrap = 0x1103,
    tagged_version = 0x1104,
    queue = 0x1201,
    no_buffer = 0x1202,
    msn = 0x1203,
    message_offset = 0x1204,
    too_long = 0x1205,
    untagged_version = 0x1206,
    crc = 0x2002,
};

/// Why a stream ends.
struct Termination {
    Cause cause = Cause::local;
    /// The peer sent the Terminate, and gets none back.
    bool by_peer = false;
    /// For a failure of our own: an errno and its words.
    int code = 0;
    const char* reason = nullptr;
    /// That failure is of a bind or an invalidation.
    bool window_refused = false;
    /// The peer's offending header and Read Request, which a Terminate quotes.
    std::optional<std::array<std::byte, untagged_header_size>> header{};
    std::optional<ReadRequest> request{};
};

constexpr std::size_t terminate_control_size = 4;
constexpr std::size_t max_terminate_size =
    terminate_control_size + untagged_header_size + read_request_size;

/// Writes a Terminate's payload and returns it.
Bytes encode_terminate(std::span<std::byte, max_terminate_size> body,
                       const Termination& termination) noexcept;

void explain(const Termination& termination, const char* peer, Fault& fault) noexcept;

}  // namespace xprtrdma::xprt::iwarp
