#pragma once

#include <isa-l/crc.h>

#include "base/bytes.hpp"
#include "xprt/queue_pair.hpp"

// An FPDU is a length, a DDP header, a payload, a pad and a CRC (RFC 5044 §4.1). Here "header"
// includes the length, and "trailer" is the pad with the CRC.
namespace xprtrdma::xprt::iwarp {

constexpr std::size_t length_size = 2;
constexpr std::size_t tagged_header_size = length_size + 14;
constexpr std::size_t untagged_header_size = length_size + 18;
constexpr std::size_t crc_size = 4;
constexpr std::size_t max_trailer_size = 3 + crc_size;
/// The most that a sender may put in the length field (RFC 5044 §3).
constexpr std::size_t max_ulpdu = 64768;

/// RFC 5040 §4.1.
enum class Opcode : std::uint8_t {
    write,
    read_request,
    read_response,
    send,
    send_invalidate,
    send_solicited,
    send_solicited_invalidate,
    terminate,
};

/// The untagged queues (RFC 5040 §5).
constexpr std::uint32_t send_queue = 0;
constexpr std::uint32_t read_queue = 1;
constexpr std::uint32_t terminate_queue = 2;
constexpr std::uint32_t queue_count = 3;

constexpr std::uint8_t protocol_version = 1;

/// The header of one DDP segment (RFC 5041 §4).
struct Segment {
    Opcode opcode = Opcode::write;
    bool tagged = false;
    bool last = false;
    std::uint8_t ddp_version = protocol_version;
    std::uint8_t rdmap_version = protocol_version;
    /// Tagged: where the payload goes. Untagged: what to invalidate.
    std::uint32_t stag = 0;
    std::uint32_t queue = 0;
    std::uint32_t msn = 0;
    /// Of the payload.
    std::uint32_t length = 0;
    /// The tagged offset, or the offset within an untagged message.
    std::uint64_t offset = 0;
};

constexpr std::size_t header_size(bool tagged) {
    return tagged ? tagged_header_size : untagged_header_size;
}

/// The largest payload that needs no pad.
constexpr std::size_t max_payload(bool tagged) {
    return (max_ulpdu + length_size - header_size(tagged)) / 4 * 4;
}

/// Both headers are whole words, so the payload alone decides the pad.
constexpr std::size_t pad_size(std::size_t payload) {
    return padded(payload) - payload;
}

/// The first word of an FPDU tells how long its header is.
constexpr std::size_t prefix_size = 4;

/// The two bytes after the length, for a plain Send's last segment.
constexpr std::uint16_t whole_send_control = 0x4143;

inline bool is_tagged(const std::byte* header) {
    return (header[length_size] & std::byte{0x80}) != std::byte{};
}

inline bool holds_its_header(const std::byte* header) {
    return length_size + load16(header) >= header_size(is_tagged(header));
}

/// Needs the whole header, and holds_its_header.
inline Segment decode_segment(const std::byte* header) {
    const std::uint32_t prefix = load32(header);
    Segment segment;
    segment.tagged = is_tagged(header);
    segment.last = (prefix & 0x4000) != 0;
    segment.ddp_version = prefix >> 8 & 3;
    segment.rdmap_version = prefix >> 6 & 3;
    segment.opcode = static_cast<Opcode>(prefix & 0xf);
    segment.length =
        static_cast<std::uint32_t>((prefix >> 16) + length_size - header_size(segment.tagged));
    segment.stag = load32(header + 4);
    if (segment.tagged) {
        segment.offset = load64(header + 8);
    } else {
        segment.queue = load32(header + 8);
        segment.msn = load32(header + 12);
        segment.offset = load32(header + 16);
    }
    return segment;
}

/// Returns the end of the header.
inline std::byte* encode_segment(std::byte* header, const Segment& segment) {
    const std::size_t size = header_size(segment.tagged);
    const auto ulpdu = static_cast<std::uint32_t>(size - length_size + segment.length);
    store32(header, ulpdu << 16 | (segment.tagged ? 0x8000U : 0) | (segment.last ? 0x4000U : 0) |
                        std::uint32_t{segment.ddp_version} << 8 |
                        std::uint32_t{segment.rdmap_version} << 6 |
                        static_cast<std::uint32_t>(segment.opcode));
    store32(header + 4, segment.stag);
    if (segment.tagged) {
        store64(header + 8, segment.offset);
    } else {
        store32(header + 8, segment.queue);
        store32(header + 12, segment.msn);
        store32(header + 16, static_cast<std::uint32_t>(segment.offset));
    }
    return header + size;
}

/// RFC 5040 §4.4.
struct ReadRequest {
    Remote sink;
    std::uint32_t length = 0;
    Remote source;
};

constexpr std::size_t read_request_size = 28;

inline ReadRequest decode_read_request(const std::byte* body) {
    return {{load32(body), load64(body + 4)},
            load32(body + 12),
            {load32(body + 16), load64(body + 20)}};
}

inline void encode_read_request(std::byte* body, const ReadRequest& request) {
    store32(body, request.sink.key);
    store64(body + 4, request.sink.offset);
    store32(body + 12, request.length);
    store32(body + 16, request.source.key);
    store64(body + 20, request.source.offset);
}

/// The CRC32c of one FPDU, from its length through its pad (RFC 5044 §4.4).
class Crc {
public:
    static std::uint32_t of(Bytes bytes) noexcept {
        Crc crc;
        crc.add(bytes);
        return crc.field();
    }

    void add(Bytes bytes) noexcept {
        // ISA-L only reads the buffer, but does not say so.
        auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
        state_ = crc32_iscsi(data, static_cast<int>(bytes.size()), state_);
    }

    /// As store32 and load32 see it: this one field travels least significant byte first.
    [[nodiscard]] std::uint32_t field() const noexcept { return __builtin_bswap32(~state_); }

private:
    std::uint32_t state_ = ~0U;
};

}  // namespace xprtrdma::xprt::iwarp
