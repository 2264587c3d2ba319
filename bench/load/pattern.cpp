#include "bench/load/pattern.hpp"

#include <endian.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "bench/support/text.hpp"

namespace rpcbench {
namespace {

constexpr std::size_t word_size = sizeof(std::uint64_t);

/// A hash that never maps two values to one. The multiplier is 2^64 divided by the golden ratio.
std::uint64_t hash(std::uint64_t value) noexcept {
    value *= 0x9e3779b97f4a7c15;
    return value ^ (value >> 32);
}

}  // namespace

Pattern::Pattern(std::uint64_t stamp, std::uint64_t offset) noexcept
    : key_(hash(hash(stamp) + offset)) {}

std::uint64_t Pattern::word_at(std::size_t index) const noexcept {
    return htole64(hash(key_ + index));
}

void Pattern::fill(std::span<char> block) const noexcept {
    std::size_t index = 0;
    for (; index + word_size <= block.size(); index += word_size) {
        const std::uint64_t word = word_at(index);
        std::memcpy(block.data() + index, &word, word_size);
    }
    const std::uint64_t last = word_at(index);
    std::memcpy(block.data() + index, &last, block.size() - index);
}

std::size_t Pattern::mismatch(std::span<const char> block) const noexcept {
    std::size_t index = 0;
    std::uint64_t word = word_at(index);
    while (index + word_size <= block.size() &&
           std::memcmp(block.data() + index, &word, word_size) == 0) {
        index += word_size;
        word = word_at(index);
    }
    // What is left of this word either differs or ends the block.
    const auto* expected = reinterpret_cast<const char*>(&word);
    while (index < block.size() && block[index] == expected[index % word_size]) {
        ++index;
    }
    return index;
}

std::uint64_t random_word() {
    std::uint64_t word = 0;
    if (getentropy(&word, sizeof word) != 0) {
        throw Failure("cannot get random bytes: {}", std::strerror(errno));
    }
    return word;
}

}  // namespace rpcbench
