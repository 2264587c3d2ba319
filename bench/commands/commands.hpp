#pragma once

#include "bench/commands/plan.hpp"

/// rpcbench's commands. Those that return a bool say whether all went well; all may throw Failure.
namespace rpcbench {

/// Measures every combination of the plan's lists, and prints a row for each.
bool sweep(Plan plan);

/// What sweep does for Command::crossover, once it has a target and a file.
void crossover(const Plan& plan, const Target& target, const TestFile& file);

/// Tries each thing that an NFS target needs in turn, and stops at the first that is wrong.
bool check(const Plan& plan);

}  // namespace rpcbench
