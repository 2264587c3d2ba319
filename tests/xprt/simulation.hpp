#pragma once

#include <cstdint>

#include "base/counters.hpp"

namespace model {

/// Runs one transport through a life that depends on `seed` alone, and returns its counters.
xprtrdma::Counters simulate(std::uint64_t seed);

}  // namespace model
