#pragma once

// What the preloaded library offers to the hooks that it loads.
//
// It is in every process under the launcher, and most never use NFS. So it needs only the C
// library, and does no more than pass calls on. The hooks, in tools/run/hooks/, are loaded by the
// first mount or the first CLIENT for a program in the launcher's plan.

#include <poll.h>

#include "base/early_atfork.hpp"

extern "C" {
#pragma GCC visibility push(default)

/// The launcher's plan, as it was before the program could change its environment.
const char* xprtrdma_preload_plan() noexcept;
/// From now on, the program's poll() on one descriptor goes through this function.
void xprtrdma_preload_redirect_poll(int (*poll)(pollfd*, nfds_t, int)) noexcept;
/// As dlsym() with a handle, except that libnfs's own mount functions are what it finds.
void* xprtrdma_preload_dlsym(void* handle, const char* name) noexcept;

#pragma GCC visibility pop
}

namespace xprtrdma::run {

constexpr const char* plan_variable = "XPRTRDMA_RUN_PLAN";
constexpr const char* asan_option = "verify_asan_link_order=0";

}  // namespace xprtrdma::run
