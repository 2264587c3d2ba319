#pragma once

#include <optional>

#include "tools/stat/job.hpp"

namespace xprtrdma::stats {

/// The jobs of this user's living processes. Or those of process `pid`; or, if it has none, those
/// of its descendants, as a launcher or a shell has. Files that cannot be used are passed over.
Jobs find_jobs(std::optional<int> pid);

}  // namespace xprtrdma::stats
