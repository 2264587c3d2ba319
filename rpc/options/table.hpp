#pragma once

// Every option's name, form, range and help. The parser and the documents follow this table.

#include <string_view>

#include "rpc/options/options.hpp"

namespace xprtrdma::rpc {

enum class Form : std::uint8_t {
    flag,
    word,
    number,
    size,
    kibibytes,  ///< A size that is a multiple of 1 KiB.
    seconds,    ///< Counted in milliseconds.
    addresses,
};

/// Where in Options a value lives. A word is its index, and a flag is 0 or 1.
struct Place {
    std::uint64_t (*get)(const Options&) = nullptr;
    void (*set)(Options&, std::uint64_t) = nullptr;
    std::vector<std::string> Options::*list = nullptr;
};

/// What an option accepts.
struct Values {
    Form form = Form::flag;
    /// For addresses, how many.
    std::uint64_t least = 0;
    std::uint64_t most = 0;
    /// The words, between bars; or a number's unit.
    std::string_view text{};
};

struct Option {
    std::string_view name;
    Values values;
    Place place;
    std::string_view help;
    /// Whether XPRTRDMA_OPTIONS may set it: whether it leaves alone what the program's calls mean,
    /// and where they go.
    bool from_environment = false;

    /// "1 to 16", or "auto, frwr or fmr".
    [[nodiscard]] std::string range() const;
    /// Its value in `options` as one would type it; in `Options{}`, its default.
    [[nodiscard]] std::string value(const Options& options) const;
};

std::span<const Option> option_table() noexcept;

}  // namespace xprtrdma::rpc
