#pragma once

#include <cstdio>
#include <cstdlib>

#include "base/bytes.hpp"

/// libFuzzer keeps the input on which a target aborts.
#define HOLDS(property)                                                                        \
    ((property) ? void()                                                                       \
                : ((void)std::fprintf(stderr, "%s:%d: %s does not hold\n", __FILE__, __LINE__, \
                                      #property),                                              \
                   std::abort()))

/// Each target defines this.
void fuzz(xprtrdma::Bytes input);

// NOLINTNEXTLINE(misc-definitions-in-headers): a target is one source file.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    fuzz(std::as_bytes(std::span(data, size)));
    return 0;
}
