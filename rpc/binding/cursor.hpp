#pragma once

#include <array>
#include <utility>

#include "base/inlining.hpp"
#include "base/scatter.hpp"

namespace xprtrdma::rpc {

/// Reads XDR from any bytes. Passing the end fails it for good, and it then reads zeros, so a
/// caller checks ok() before it trusts a value and in every loop.
class Cursor {
public:
    explicit Cursor(Bytes bytes) noexcept { enter(bytes, 0); }

    /// `message` outlives the cursor.
    explicit Cursor(const Scatter& message) noexcept : message_(&message) {
        message.each([this](Bytes piece) {
            enter(piece, 0);
            return false;
        });
    }
    explicit Cursor(Scatter&&) = delete;

    [[nodiscard]] bool ok() const noexcept { return ok_; }
    [[nodiscard]] std::size_t offset() const noexcept { return piece_end_ - left(); }

    void fail() noexcept {
        ok_ = false;
        at_ = end_;
    }

    std::uint32_t word() noexcept {
        if (left() < 4) {
            return word_across();
        }
        at_ += 4;
        return load32(at_ - 4);
    }

    /// Several words for one check of the length.
    template <std::size_t count>
    std::array<std::uint32_t, count> words() noexcept {
        std::array<std::byte, 4 * count> joined;
        const std::byte* from = at_;
        if (left() < joined.size()) {
            copy_across(joined);
            from = joined.data();
        } else {
            at_ += joined.size();
        }
        return load_words(from, std::make_index_sequence<count>());
    }

    void skip(std::uint64_t length) noexcept {
        if (left() < length) {
            skip_across(length);
        } else {
            at_ += length;
        }
    }

    void skip_padded(std::uint32_t length) noexcept { skip((std::uint64_t{length} + 3) / 4 * 4); }
    void skip_opaque() noexcept { skip_padded(word()); }
    void skip_array(std::uint32_t element_size) noexcept {
        skip(std::uint64_t{word()} * element_size);
    }

    /// Reads an opaque's length word, and stops before its bytes. Empty if that fails.
    Extent item() noexcept {
        const std::uint32_t length = word();
        return ok_ ? Extent{offset(), length} : Extent{};
    }

private:
    template <std::size_t... index>
    static auto load_words(const std::byte* from, std::index_sequence<index...>) noexcept {
        return std::array{load32(from + 4 * index)...};
    }

    [[nodiscard]] std::size_t left() const noexcept { return static_cast<std::size_t>(end_ - at_); }

    void enter(Bytes piece, std::size_t offset) noexcept {
        at_ = piece.data();
        end_ = at_ + piece.size();
        piece_end_ = offset + piece.size();
    }

    XPRTRDMA_SLOW_PATH std::uint32_t word_across() noexcept;
    XPRTRDMA_SLOW_PATH void copy_across(MutableBytes target) noexcept;
    XPRTRDMA_SLOW_PATH void skip_across(std::uint64_t length) noexcept;

    static constexpr std::byte nothing{};

    /// What remains of the current piece, and the offset in the message at which it ends.
    const std::byte* at_ = &nothing;
    const std::byte* end_ = &nothing;
    std::size_t piece_end_ = 0;
    /// Null if there is only one piece.
    const Scatter* message_ = nullptr;
    bool ok_ = true;
};

}  // namespace xprtrdma::rpc
