#pragma once

#include <optional>

#include "tools/run/plan.hpp"

namespace xprtrdma::run {

struct Request {
    /// The plan's report folder is not yet set.
    Plan plan;
    bool stats = false;
    bool allow_unused = false;
    std::vector<std::string> command;
};

/// Returns nothing if the command line needs no program run, as with --help. Throws for any
/// mistake, in the library's options too.
std::optional<Request> parse_command_line(int argc, char** argv);

}  // namespace xprtrdma::run
