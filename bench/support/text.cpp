#include "bench/support/text.hpp"

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>

#include "base/printable.hpp"

namespace rpcbench {

void print_note(std::string_view sentence) {
    std::fputs(fmt::format("rpcbench: {}\n", xprtrdma::printable(std::string(sentence))).c_str(),
               stderr);
}

void print_line(std::string_view line) {
    if (std::puts(xprtrdma::printable(std::string(line)).c_str()) < 0 || std::fflush(stdout) != 0) {
        throw Failure("cannot write to standard output: {}", std::strerror(errno));
    }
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

}  // namespace rpcbench
