#pragma once

#include <cstdio>
#include <string>

#include "base/fault.hpp"

namespace xprtrdma::tools {

/// `text` with its control characters escaped, so that it stays text on a terminal.
inline std::string printable(std::string text) {
    // An escape is six characters long.
    text.resize(6 * text.size() + 1);
    escape_controls(text);
    text.resize(text.find('\0'));
    return text;
}

/// Prints one line on standard error, whatever the user's words in `sentence` hold.
inline void complain(const char* tool, const std::string& sentence) {
    (void)std::fprintf(stderr, "%s: %s\n", tool, printable(sentence).c_str());
}

}  // namespace xprtrdma::tools
