#include "xprt/iwarp/mpa.hpp"

#include <algorithm>
#include <string_view>

#include "xprt/iwarp/fpdu.hpp"

namespace xprtrdma::xprt::iwarp {
namespace {

constexpr std::size_t key_size = 16;
constexpr std::size_t length_offset = 18;

// The 16 bits after the key: flags, then the revision.
constexpr unsigned markers_bit = 0x8000;
constexpr unsigned crc_bit = 0x4000;
constexpr unsigned rejected_bit = 0x2000;
constexpr unsigned enhanced_bit = 0x1000;
constexpr unsigned revision_mask = 0xff;

// Each enhanced word is two flags and a depth.
constexpr unsigned first_bit = 0x8000;
constexpr unsigned second_bit = 0x4000;
constexpr std::uint16_t depth_mask = 0x3fff;
constexpr std::uint16_t not_negotiated = 0x3fff;

Bytes key_of(Role sender) {
    const std::string_view key =
        sender == Role::initiator ? "MPA ID Req Frame" : "MPA ID Rep Frame";
    return std::as_bytes(std::span(key));
}

bool is_enhanced(unsigned control) {
    return (control & revision_mask) == 2 && (control & enhanced_bit) != 0;
}

constexpr unsigned bit_if(bool set, unsigned bit) {
    return set ? bit : 0;
}

std::uint16_t depth_word(bool first, bool second, std::uint16_t depth) {
    return static_cast<std::uint16_t>(bit_if(first, first_bit) | bit_if(second, second_bit) |
                                      depth);
}

}  // namespace

StartupCheck check_startup(Bytes beginning, Role sender) noexcept {
    using Problem = StartupCheck::Problem;
    const std::size_t known = std::min(beginning.size(), key_size);
    if (!std::ranges::equal(beginning.first(known), key_of(sender).first(known))) {
        return {Problem::not_mpa};
    }
    if (beginning.size() < startup_header_size) {
        return {};
    }
    const unsigned control = load16(&beginning[key_size]);
    const unsigned revision = control & revision_mask;
    if (revision != 1 && revision != 2) {
        return {Problem::revision};
    }
    const std::size_t length = load16(&beginning[length_offset]);
    if (length > max_private_data || (is_enhanced(control) && length < enhanced_size)) {
        return {Problem::length};
    }
    return {Problem::none, startup_header_size + length};
}

Startup decode_startup(Bytes frame) noexcept {
    const unsigned control = load16(&frame[key_size]);
    Startup startup{.markers = (control & markers_bit) != 0,
                    .crc = (control & crc_bit) != 0,
                    .rejected = (control & rejected_bit) != 0,
                    .revision = static_cast<std::uint8_t>(control & revision_mask),
                    .enhanced = is_enhanced(control),
                    // A peer that does not say is trusted with one Read at a time.
                    .ird = 1,
                    .ord = 1,
                    .private_data = frame.subspan(startup_header_size)};
    if (startup.enhanced) {
        const unsigned inbound = load16(&frame[startup_header_size]);
        const unsigned outbound = load16(&frame[startup_header_size + 2]);
        startup.ird = inbound & depth_mask;
        startup.ord = outbound & depth_mask;
        startup.peer_to_peer = (inbound & first_bit) != 0;
        if (startup.peer_to_peer) {
            startup.ready_by_send = (inbound & second_bit) != 0;
            startup.ready_by_write = (outbound & first_bit) != 0;
            startup.ready_by_read = (outbound & second_bit) != 0;
        }
        startup.private_data = startup.private_data.subspan(enhanced_size);
    }
    return startup;
}

std::size_t encode_startup(std::span<std::byte, max_startup_size> frame, const Startup& startup,
                           Role sender) noexcept {
    std::ranges::copy(key_of(sender), frame.begin());
    const unsigned control = bit_if(startup.markers, markers_bit) | bit_if(startup.crc, crc_bit) |
                             bit_if(startup.rejected, rejected_bit) |
                             bit_if(startup.enhanced, enhanced_bit) | startup.revision;
    store16(&frame[key_size], static_cast<std::uint16_t>(control));
    std::size_t size = startup_header_size;
    if (startup.enhanced) {
        store16(&frame[size], depth_word(startup.peer_to_peer, startup.ready_by_send, startup.ird));
        store16(&frame[size + 2],
                depth_word(startup.ready_by_write, startup.ready_by_read, startup.ord));
        size += enhanced_size;
    }
    std::ranges::copy(startup.private_data, frame.subspan(size).begin());
    size += startup.private_data.size();
    store16(&frame[length_offset], static_cast<std::uint16_t>(size - startup_header_size));
    return size;
}

Startup reply_to(const Startup& request, bool want_crc) noexcept {
    Startup reply{
        .crc = want_crc || request.crc,
        .revision = request.revision,
        .enhanced = request.enhanced,
        .peer_to_peer = request.peer_to_peer,
        .ird = request.ord == not_negotiated ? not_negotiated : read_depth,
        .ord = request.ird == not_negotiated ? not_negotiated : std::min(request.ird, read_depth)};
    if (request.peer_to_peer) {
        // Exactly one kind, so that we know what the first FPDU is.
        reply.ready_by_read = !request.ready_by_write && request.ready_by_read;
        reply.ready_by_send =
            !request.ready_by_write && !request.ready_by_read && request.ready_by_send;
        reply.ready_by_write = !reply.ready_by_read && !reply.ready_by_send;
    }
    return reply;
}

bool acceptable_reply(const Startup& reply) noexcept {
    return !reply.peer_to_peer && (reply.ord <= read_depth || reply.ord == not_negotiated);
}

Terms settle(const Startup& ours, const Startup& theirs) noexcept {
    return {.crc = ours.crc || theirs.crc,
            .reads = std::min(theirs.ird, read_depth),
            .ready_by_send = ours.ready_by_send};
}

}  // namespace xprtrdma::xprt::iwarp
