#pragma once

// Reading the figures that a process has published.

#include <optional>

#include "base/descriptor.hpp"
#include "rpc/publish/figures.hpp"

namespace xprtrdma::tools {

/// A copy of one of a file's Figures, unless it is missing, damaged or of another version. Its
/// strings end, and its counts and enumerations are in range.
std::optional<publish::Figures> read_figures(const Descriptor& file, std::size_t index);

/// The sums over every transport that has used these figures.
Counters counters_of(const publish::Figures& figures);

}  // namespace xprtrdma::tools
