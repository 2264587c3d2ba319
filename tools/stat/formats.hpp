#pragma once

// The forms of a report. man/xprtrdma-stat.1.md describes each. Every line ends with a newline.

#include "tools/stat/job.hpp"

namespace xprtrdma::stats {

/// Rates and means are for the time since `before`, or since its start for a job that is not there.
std::string as_table(const Jobs& jobs, const Jobs& before);

// These three give running totals.
std::string as_json(const Jobs& jobs);
std::string as_prometheus(const Jobs& jobs);
std::string as_mountstats(const Jobs& jobs);

}  // namespace xprtrdma::stats
