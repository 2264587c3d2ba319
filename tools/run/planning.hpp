#pragma once

#include "tools/run/plan.hpp"

namespace xprtrdma::run {

/// Works out each server's options from the common ones and from the words of --server and
/// --program. Throws Error for any that the library would refuse.
Plan make_plan(const std::string& common, const std::vector<std::string>& servers,
               const std::vector<std::string>& programs);

/// Whether every server's figures will be published.
bool publishes(const Plan& plan);

}  // namespace xprtrdma::run
