#include "bench/support/text.hpp"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>

namespace rpcbench {
namespace {

/// With each control character as \u00XX, which means the same inside a JSON string.
std::string printable(std::string_view text) {
    const auto byte_at = [&](std::size_t at) -> unsigned {
        return at < text.size() ? static_cast<unsigned char>(text[at]) : 0;
    };
    std::string result;
    for (std::size_t at = 0; at < text.size(); ++at) {
        // UTF-8 writes the controls U+0080 to U+009F as two bytes.
        const bool wide = byte_at(at) == 0xc2 && (byte_at(at + 1) & 0xe0) == 0x80;
        if (wide || byte_at(at) < 0x20 || byte_at(at) == 0x7f) {
            at += wide ? 1 : 0;
            result += fmt::format("\\u{:04x}", byte_at(at));
        } else {
            result += text[at];
        }
    }
    return result;
}

}  // namespace

void print_note(std::string_view sentence) {
    std::fputs(fmt::format("rpcbench: {}\n", printable(sentence)).c_str(), stderr);
}

void print_line(std::string_view line) {
    if (std::puts(printable(line).c_str()) < 0 || std::fflush(stdout) != 0) {
        throw Failure("cannot write to standard output: {}", std::strerror(errno));
    }
}

std::vector<std::string> split_list(std::string_view text) {
    std::vector<std::string> items;
    while (!text.empty()) {
        const std::size_t comma = std::min(text.find(','), text.size());
        if (const auto item = trimmed(text.substr(0, comma)); !item.empty()) {
            items.emplace_back(item);
        }
        text.remove_prefix(std::min(comma + 1, text.size()));
    }
    return items;
}

std::optional<double> parse_quantity(std::string_view text, std::initializer_list<Unit> units) {
    text = trimmed(text);
    double number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    if (error != std::errc()) {
        return {};
    }
    const std::string suffix = lower_case(trimmed({end, text.end()}));
    for (const Unit& unit : units) {
        if (unit.name == suffix) {
            return number * unit.factor;
        }
    }
    return suffix.empty() ? std::optional(number) : std::nullopt;
}

std::string size_text(std::uint64_t bytes) {
    std::string_view unit;
    for (const std::string_view next : {"k", "m", "g"}) {
        if (bytes == 0 || bytes % 1024 != 0) {
            break;
        }
        bytes /= 1024;
        unit = next;
    }
    return fmt::format("{}{}", bytes, unit);
}

}  // namespace rpcbench
