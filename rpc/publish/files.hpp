#pragma once

// This process's file of figures. It is made on demand, grows by one Figures for each transport
// that finds none free, and is removed when the process exits or the library is unloaded.

#include <string>

#include "base/log.hpp"
#include "rpc/publish/figures.hpp"

namespace xprtrdma::publish {

/// Figures for this server that nothing else is using. If there is no room for them, it logs why
/// and returns null: the calls matter more than their figures.
Figures* take_figures(const std::string& server, Carrier carrier, const Log& log) noexcept;
void give_back(Figures& figures) noexcept;

}  // namespace xprtrdma::publish
