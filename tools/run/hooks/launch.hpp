#pragma once

// What the hooks for libnfs and libtirpc share: the launcher's plan, and libxprtrdma.
//
// The hooks link none of those three: the program has its own libnfs or libtirpc, and perhaps its
// own libxprtrdma.

#include "tools/run/plan.hpp"

namespace xprtrdma::run {

const Plan& plan();

/// The index of this host's entry in the plan. Throws Error if there is no plan.
std::size_t server_index(const std::string& host);

/// Tells the launcher of a context or a CLIENT for this host.
void note_use(const std::string& host);

/// Prints one line on standard error.
void warn(const std::string& sentence);

/// Loads libxprtrdma if need be. Throws Error.
void* library_function(const char* name);

#define XPRTRDMA_LIBRARY(name) reinterpret_cast<decltype(&(name))>(run::library_function(#name))

}  // namespace xprtrdma::run
