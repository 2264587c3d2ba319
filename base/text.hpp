#pragma once

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace xprtrdma {

inline std::string_view trimmed(std::string_view text) {
    constexpr std::string_view space = " \t\r\n";
    const auto first = text.find_first_not_of(space);
    if (first == std::string_view::npos) {
        return {};
    }
    return text.substr(first, text.find_last_not_of(space) - first + 1);
}

/// Copies as much of `text` as fits, and terminates it with a NUL.
inline void set_text(std::span<char> field, const char* text) noexcept {
    (void)std::snprintf(field.data(), field.size(), "%s", text);
}

/// Not tolower(), which follows the application's locale.
inline std::string lower_case(std::string_view text) {
    std::string lower(text);
    for (char& each : lower) {
        each = each >= 'A' && each <= 'Z' ? static_cast<char>(each - 'A' + 'a') : each;
    }
    return lower;
}

/// The user's text, short enough to leave an error room for its remedy.
inline std::string shortened(std::string_view text, std::size_t most = 60) {
    // A control character grows to six when it is escaped. In UTF-8, some begin with 0xc2.
    std::size_t length = 0;
    for (std::size_t width = 0; length < text.size() && width < most; ++length) {
        const auto byte = static_cast<unsigned char>(text[length]);
        width += byte < 0x20 || byte == 0x7f || byte == 0xc2 ? 6U : 1U;
    }
    if (text.size() == length) {
        return std::string(text);
    }
    while (length > 0 && (text[length] & 0xc0) == 0x80) {  // Not inside a UTF-8 character.
        --length;
    }
    return std::string(text.substr(0, length)) + "...";
}

/// Decodes a URL's escapes, such as %20. Any other % stays as it is, and so does %00.
inline std::string percent_decoded(std::string_view text) {
    std::string decoded;
    while (!text.empty()) {
        unsigned char byte = 0;
        const bool escape = text.size() >= 3 && text[0] == '%' &&
                            std::from_chars(&text[1], &text[2] + 1, byte, 16).ptr == &text[2] + 1 &&
                            byte != 0;
        decoded += escape ? static_cast<char>(byte) : text[0];
        text.remove_prefix(escape ? 3 : 1);
    }
    return decoded;
}

/// The items of a list, trimmed, without the empty ones.
inline std::vector<std::string_view> list_items(std::string_view text, char separator) {
    std::vector<std::string_view> items;
    while (!text.empty()) {
        const std::size_t length = std::min(text.find(separator), text.size());
        if (const std::string_view item = trimmed(text.substr(0, length)); !item.empty()) {
            items.push_back(item);
        }
        text.remove_prefix(std::min(length + 1, text.size()));
    }
    return items;
}

}  // namespace xprtrdma
