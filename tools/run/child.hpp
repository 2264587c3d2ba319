#pragma once

#include <string>
#include <vector>

#include "base/fault.hpp"

namespace xprtrdma::run {

/// The program was not found, or cannot be executed.
struct CannotRun : Error {
    explicit CannotRun(const Error& cause) : Error(cause) {}
};

/// Runs a program, passes on the signals that are sent to this process meanwhile, and returns its
/// wait status. Those signals stay blocked. Throws Error if the program cannot be started.
int run_child(std::vector<std::string> command);

/// Ends this process as a wait status says: by the same signal, or with the same exit status.
[[noreturn]] void exit_like(int status);

}  // namespace xprtrdma::run
