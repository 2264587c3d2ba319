#pragma once

// What the library logs.

#include <algorithm>
#include <string>
#include <vector>

#include "base/immovable.hpp"
#include "xprtrdma/xprtrdma.h"

namespace test {

/// Keeps the warnings and errors of every transport, for as long as it lives.
struct Warnings : xprtrdma::Immovable {
    Warnings() {
        const auto keep = [](void* kept, int /*level*/, const char* text) {
            static_cast<std::vector<std::string>*>(kept)->emplace_back(text);
        };
        xprtrdma_set_log(XPRTRDMA_LOG_WARNING, keep, &lines);
    }
    ~Warnings() { xprtrdma_set_log(0, nullptr, nullptr); }

    [[nodiscard]] long count(const char* words) const {
        return std::ranges::count_if(
            lines, [&](const std::string& line) { return line.find(words) != line.npos; });
    }

    mutable std::vector<std::string> lines;
};

}  // namespace test
