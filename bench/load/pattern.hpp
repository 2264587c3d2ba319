#pragma once

#include <cstdint>
#include <span>

namespace rpcbench {

/// The test data for one block of the file. It depends on a number called the stamp, on the block's
/// offset and on the position in the block, so that data from an earlier pass or from anywhere else
/// does not match.
class Pattern {
public:
    Pattern(std::uint64_t stamp, std::uint64_t offset) noexcept;

    void fill(std::span<char> block) const noexcept;
    /// The index of the first wrong byte, or the block's size.
    [[nodiscard]] std::size_t mismatch(std::span<const char> block) const noexcept;

private:
    [[nodiscard]] std::uint64_t word_at(std::size_t index) const noexcept;

    std::uint64_t key_;
};

/// A random number from the kernel's generator.
std::uint64_t random_word();

}  // namespace rpcbench
