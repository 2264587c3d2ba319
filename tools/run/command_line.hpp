#pragma once

#include <optional>

#include "tools/run/plan.hpp"

namespace xprtrdma::run {

struct Request {
    /// All but its report folder.
    Plan plan;
    bool stats = false;
    bool allow_unused = false;
    std::vector<std::string> command;
};

/// Nothing if it has answered by itself, as for --help. Throws for any mistake, in the options too.
std::optional<Request> parse_command_line(int argc, char** argv);

}  // namespace xprtrdma::run
