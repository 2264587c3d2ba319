#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>

#include "base/quantity.hpp"

namespace rpcbench {

/// One sentence for the user: the operation, the cause and the remedy.
struct Failure : std::runtime_error {
    template <typename... Values>
    explicit Failure(fmt::format_string<Values...> format, Values&&... values)
        : std::runtime_error(fmt::format(format, std::forward<Values>(values)...)) {}
};

/// A mistake on the command line.
struct UsageError : Failure {
    using Failure::Failure;
};

// These two print one line each. They escape control characters, since a user's or a server's text
// must not steer the terminal.

/// Prints on standard error, after the program's name.
void print_note(std::string_view sentence);

/// Prints on standard output at once. Throws Failure if that cannot be written.
void print_line(std::string_view line);

using xprtrdma::lower_case;
using xprtrdma::size_text;
using xprtrdma::trimmed;

struct Unit {
    std::string_view name;
    double factor;
};

/// A decimal number, perhaps followed by one of `units` in any case.
std::optional<double> parse_quantity(std::string_view text, std::initializer_list<Unit> units = {});

}  // namespace rpcbench
