#pragma once

#include <endian.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace xprtrdma {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

constexpr std::size_t kib = 1024;
constexpr std::size_t mib = 1024 * kib;
constexpr std::size_t cache_line = 64;

/// `unit` is a power of two.
constexpr std::size_t round_up(std::size_t length, std::size_t unit) {
    return (length + unit - 1) & ~(unit - 1);
}

/// A length with its XDR pad.
constexpr std::size_t padded(std::size_t length) {
    return round_up(length, 4);
}

inline std::uint64_t address_of(const void* pointer) {
    return reinterpret_cast<std::uintptr_t>(pointer);
}

inline std::byte* pointer_to(std::uint64_t address) {
    return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

inline bool overlap(Bytes a, Bytes b) {
    return address_of(a.data()) < address_of(b.data()) + b.size() &&
           address_of(b.data()) < address_of(a.data()) + a.size();
}

// Big-endian integers at any alignment.

inline std::uint16_t load16(const std::byte* at) {
    std::uint16_t value = 0;
    std::memcpy(&value, at, sizeof value);
    return be16toh(value);
}

inline std::uint32_t load32(const std::byte* at) {
    std::uint32_t value = 0;
    std::memcpy(&value, at, sizeof value);
    return be32toh(value);
}

inline std::uint64_t load64(const std::byte* at) {
    std::uint64_t value = 0;
    std::memcpy(&value, at, sizeof value);
    return be64toh(value);
}

inline void store16(std::byte* at, std::uint16_t value) {
    value = htobe16(value);
    std::memcpy(at, &value, sizeof value);
}

inline void store32(std::byte* at, std::uint32_t value) {
    value = htobe32(value);
    std::memcpy(at, &value, sizeof value);
}

inline void store64(std::byte* at, std::uint64_t value) {
    value = htobe64(value);
    std::memcpy(at, &value, sizeof value);
}

}  // namespace xprtrdma
