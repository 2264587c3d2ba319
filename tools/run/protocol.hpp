#pragma once

// How the launcher and its preloaded library talk. Both ways survive fork, exec and closed
// descriptors, so they reach every process under the launcher.

namespace xprtrdma::run {

// Environment variables, from the launcher.
constexpr const char* options_variable = "XPRTRDMA_RUN_OPTIONS";
constexpr const char* mount_port_variable = "XPRTRDMA_RUN_MOUNT_PORT";
/// The path of a file to which each process appends lines of "NAME COUNT", for the launcher to sum.
constexpr const char* report_variable = "XPRTRDMA_RUN_REPORT";

/// The one name in the report that is not a transport's counter.
constexpr const char* attached_name = "contexts";

}  // namespace xprtrdma::run
