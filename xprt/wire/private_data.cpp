#include "xprt/wire/private_data.hpp"

namespace xprtrdma::xprt {
namespace {

constexpr std::uint32_t format_identifier = 0xf6ab0e18;
constexpr std::byte format_version{1};
constexpr std::byte remote_invalidation_flag{1};

std::byte encode_size(std::size_t size) {
    return static_cast<std::byte>(size / kib - 1);
}

std::size_t decode_size(std::byte code) {
    return (std::to_integer<std::size_t>(code) + 1) * kib;
}

}  // namespace

std::array<std::byte, 8> PrivateData::encode() const noexcept {
    std::array<std::byte, 8> data{};
    store32(data.data(), format_identifier);
    data[4] = format_version;
    data[5] = remote_invalidation ? remote_invalidation_flag : std::byte{0};
    data[6] = encode_size(send_size);
    data[7] = encode_size(receive_size);
    return data;
}

std::optional<PrivateData> PrivateData::find(Bytes data) noexcept {
    // Other layers may put bytes of their own in front (RFC 8797 §5.2).
    for (; data.size() >= 8; data = data.subspan(1)) {
        if (load32(data.data()) == format_identifier && data[4] == format_version) {
            return PrivateData{(data[5] & remote_invalidation_flag) != std::byte{0},
                               decode_size(data[6]), decode_size(data[7])};
        }
    }
    return std::nullopt;
}

}  // namespace xprtrdma::xprt
