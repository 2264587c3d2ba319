#pragma once

// Numbers and sizes, as users write them in options and on command lines.

#include <cmath>
#include <cstdint>
#include <optional>

#include "base/text.hpp"

namespace xprtrdma {

/// Takes digits, perhaps with a point, and leaves the unit in `text`.
inline std::optional<double> take_decimal(std::string_view& text) {
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
    text = trimmed(text.substr(digits.size()));
    double value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    return error == std::errc() && end == digits.end() ? std::optional(value) : std::nullopt;
}

/// None unless `value` is a whole number that a double holds exactly.
inline std::optional<std::uint64_t> exactly(double value) {
    constexpr double largest_exact = 0x1p53;
    return value <= largest_exact && value == std::floor(value)
               ? std::optional(static_cast<std::uint64_t>(value))
               : std::nullopt;
}

/// The bytes in "512", "4k" or "1.5 MiB". As in mount, kB is 1024 too.
inline std::optional<std::uint64_t> parse_size(std::string_view text) {
    // Three spellings to each power of 1024.
    constexpr std::string_view units[] = {"b", "byte", "bytes", "k", "kb", "kib",
                                          "m", "mb",   "mib",   "g", "gb", "gib"};
    const auto count = take_decimal(text = trimmed(text));
    const auto* const unit = text.empty() ? units : std::ranges::find(units, lower_case(text));
    return count && unit != std::end(units)
               ? exactly(std::ldexp(*count, static_cast<int>((unit - units) / 3 * 10)))
               : std::nullopt;
}

/// A size exactly, in a form that parse_size() takes: "4k", "1m" or "4097".
inline std::string size_text(std::uint64_t bytes) {
    std::string unit;
    for (const char* next = "kmg"; *next != '\0' && bytes != 0 && bytes % 1024 == 0; ++next) {
        bytes /= 1024;
        unit = *next;
    }
    return std::to_string(bytes) + unit;
}

}  // namespace xprtrdma
