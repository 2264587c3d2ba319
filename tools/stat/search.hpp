#pragma once

#include <optional>
#include <set>

#include "tools/stat/job.hpp"

namespace xprtrdma::stats {

struct Search {
    /// Only this process; or, if it has no jobs, its descendants, as a launcher or a shell has.
    std::optional<int> pid;
    bool all_users = false;
};

struct Found {
    Jobs jobs;
    /// The other users who have more figures than are read.
    std::set<uid_t> cut_short;
};

/// How many transports' figures are read for each other user, so that none can use up our memory.
constexpr std::size_t max_figures_of_a_user = 4096;

/// The jobs of living processes. Files that cannot be used are passed over.
Found find_jobs(const Search& search);

}  // namespace xprtrdma::stats
