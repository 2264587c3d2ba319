#pragma once

// This process's files of figures. They are made on demand, and removed when it exits.

#include <string>

#include "base/log.hpp"
#include "rpc/publish/figures.hpp"

namespace xprtrdma::publish {

/// Figures for this server that nothing else is using. If no file can be made, it logs why and
/// returns null: the calls matter more than their figures.
Figures* take_figures(const std::string& server, Carrier carrier, const Log& log) noexcept;
void give_back(Figures& figures) noexcept;

}  // namespace xprtrdma::publish
