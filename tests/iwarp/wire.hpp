#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

// iWARP's bytes, written from the RFCs without the provider's help. They are kept in strings.
namespace wire {

inline std::string hex(std::string_view digits) {
    std::string bytes;
    for (std::size_t i = 0; i < digits.size(); ++i) {
        if (digits[i] != ' ') {
            bytes += static_cast<char>(std::stoi(std::string(digits.substr(i++, 2)), nullptr, 16));
        }
    }
    return bytes;
}

inline std::string be(std::uint64_t value, int size) {
    std::string bytes;
    while (size-- > 0) {
        bytes += static_cast<char>(value >> (8 * size));
    }
    return bytes;
}

inline std::string text(std::span<const std::byte> bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline std::span<std::byte> bytes(std::string& text) {
    return std::as_writable_bytes(std::span(text));
}

inline std::string crc32c(const std::string& bytes) {
    std::uint32_t crc = ~0U;
    for (const char byte : bytes) {
        crc ^= static_cast<unsigned char>(byte);
        for (int bit = 0; bit < 8; ++bit) {
            crc = crc >> 1 ^ (crc & 1) * 0x82f63b78;
        }
    }
    return be(__builtin_bswap32(~crc), 4);
}

inline std::string fpdu(const std::string& ulpdu) {
    std::string bytes = be(ulpdu.size(), 2) + ulpdu;
    bytes.resize((bytes.size() + 3) / 4 * 4);
    return bytes + crc32c(bytes);
}

/// `control` is the DDP byte and the RDMAP byte.
inline std::string tagged(unsigned control, std::uint32_t stag, std::uint64_t offset,
                          const std::string& payload) {
    return fpdu(be(control, 2) + be(stag, 4) + be(offset, 8) + payload);
}

inline std::string untagged(unsigned control, std::uint32_t stag, std::uint32_t queue,
                            std::uint32_t msn, std::uint32_t offset, const std::string& payload) {
    return fpdu(be(control, 2) + be(stag, 4) + be(queue, 4) + be(msn, 4) + be(offset, 4) + payload);
}

inline std::string send(std::uint32_t msn, const std::string& payload) {
    return untagged(0x4143, 0, 0, msn, 0, payload);
}

constexpr std::uint32_t sink_stag = 0x5151;
constexpr std::uint64_t sink_offset = 0x7000;

inline std::string read_request(std::uint32_t msn, std::uint32_t stag, std::uint64_t offset,
                                std::uint32_t size) {
    return untagged(
        0x4141, 0, 1, msn, 0,
        be(sink_stag, 4) + be(sink_offset, 8) + be(size, 4) + be(stag, 4) + be(offset, 8));
}

}  // namespace wire
