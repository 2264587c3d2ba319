#pragma once

#include <cstdint>
#include <vector>

namespace test {

/// Bytes that differ with the seed and with their position. Each has its top bit set, so none can
/// be taken for a pad, and no word for a length or a discriminant.
template <typename Container = std::vector<char>>
Container pattern(std::size_t length, std::uint64_t seed = 0) {
    Container data;
    data.resize((length + 7) / 8 * 8);
    std::uint64_t word = seed * 0x9e3779b97f4a7c15U + 1;
    for (auto *at = data.data(), *end = at + data.size(); at != end; at += 8) {
        word = word * 6364136223846793005U + 1442695040888963407U;
        const std::uint64_t mixed = (word ^ (word >> 29)) | 0x8080808080808080U;
        __builtin_memcpy(at, &mixed, 8);
    }
    data.resize(length);
    return data;
}

}  // namespace test
