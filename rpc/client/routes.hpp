#pragma once

#include "rpc/options/options.hpp"

namespace xprtrdma::rpc {

/// The routes of each connection that the options ask for. Connection i takes the i-th server
/// address and the i-th source address, each list going round. Throws Error.
std::vector<std::vector<xprt::Route>> plan_paths(const std::string& host, const Options& options);

/// Whether the URL's port is dialled first, for an address that has no port of its own.
bool tries_url_port(const Options& options) noexcept;

}  // namespace xprtrdma::rpc
