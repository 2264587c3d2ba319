#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/fault.hpp"

namespace xprtrdma::run {

/// The program was not found, or cannot be executed.
struct CannotRun : Error {
    explicit CannotRun(const Error& cause) : Error(cause) {}
};

struct Ending {
    /// As from waitpid().
    int status = 0;
    /// Whether processes that it started still run, as a daemon does.
    bool left_descendants = false;
};

/// Runs a program until it ends. Meanwhile this process passes on the signals that are sent to it
/// alone, reaps the program's orphans as init would, and calls `now_and_then`. Those signals stay
/// blocked. Throws Error if the program cannot be started.
Ending run_child(std::vector<std::string> command, const std::filesystem::path& witness_program,
                 const std::function<void()>& now_and_then);

/// Ends this process as a wait status says: by the same signal, or with the same exit status.
[[noreturn]] void exit_like(int status);

}  // namespace xprtrdma::run
