#pragma once

#include <algorithm>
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
