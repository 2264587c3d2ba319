#pragma once

#include "rpc/options/options.hpp"

namespace xprtrdma::rpc {

/// The routes of each connection that the options ask for. Connection i takes the i-th server
/// address and the i-th source address, each list going round. Throws Error.
std::vector<std::vector<xprt::Route>> plan_paths(const std::string& host, const Options& options);

}  // namespace xprtrdma::rpc
