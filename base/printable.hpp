#pragma once

#include <string>

#include "base/fault.hpp"

namespace xprtrdma {

/// `text` with its control characters escaped, so that it stays text on a terminal.
inline std::string printable(std::string text) {
    // An escape is six characters long.
    text.resize(6 * text.size() + 1);
    escape_controls(text);
    text.resize(text.find('\0'));
    return text;
}

}  // namespace xprtrdma
