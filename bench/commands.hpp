#pragma once

#include "bench/plan.hpp"

/// Each returns whether all went well, or throws Failure.
namespace rpcbench {

/// Measures every combination of the plan's lists, and prints a row for each.
bool sweep(Plan plan);

/// Tries each thing that an NFS target needs in turn, and stops at the first that is wrong.
bool check(const Plan& plan);

}  // namespace rpcbench
