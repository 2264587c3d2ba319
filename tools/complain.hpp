#pragma once

#include <cstdio>
#include <string>

#include "base/printable.hpp"

namespace xprtrdma::tools {

/// Prints one line on standard error, whatever the user's words in `sentence` hold.
inline void complain(const char* tool, const std::string& sentence) {
    (void)std::fprintf(stderr, "%s: %s\n", tool, printable(sentence).c_str());
}

}  // namespace xprtrdma::tools
