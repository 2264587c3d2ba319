#pragma once

// What the process holds, and whether that grows.

#include <malloc.h>

#include <fstream>
#include <span>

#include "tests/soak/verdict.hpp"
#include "tests/support/observe.hpp"

namespace soak {

inline long status_kib(const std::string& field) {
    std::ifstream status("/proc/self/status");
    for (std::string line; std::getline(status, line);) {
        if (line.starts_with(field + ':')) {
            return std::stol(line.substr(field.size() + 1));
        }
    }
    fail("/proc/self/status has no " + field);
}

struct Usage {
    static Usage now() {
        malloc_trim(0);
        // siw counts what it pins as locked, and rxe as pinned.
        return {status_kib("VmRSS"), status_kib("VmPin") + status_kib("VmLck"),
                test::open_descriptors()};
    }

    long resident_kib;
    long locked_kib;
    long descriptors;
};

/// How far the least of the last quarter of the samples lies above the most of the second quarter.
/// The first quarter is left for warming up. Pools and connections come and go, but only a leak
/// lifts the floor. It needs four samples.
inline long growth(std::span<const Usage> samples, long Usage::*field) {
    const std::size_t quarter = samples.size() / 4;
    const auto by_field = [&](const Usage& a, const Usage& b) { return a.*field < b.*field; };
    const auto early = samples.subspan(quarter, quarter);
    const auto late = samples.last(quarter);
    return (*std::min_element(late.begin(), late.end(), by_field)).*field -
           (*std::max_element(early.begin(), early.end(), by_field)).*field;
}

}  // namespace soak
