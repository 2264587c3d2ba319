// Lets a program's own event loop wait for an attached context in the cheapest way.

#include "tools/run/preload/poll_hook.hpp"

#include <dlfcn.h>
#include <poll.h>

#include <atomic>

#include "tools/run/preload/launch.hpp"
#include "xprtrdma/libnfs.h"

namespace {

using Poll = int(pollfd*, nfds_t, int);

std::atomic<Poll*> library_poll = nullptr;
std::atomic<Poll*> next_poll = nullptr;
/// The library calls poll() in its turn, and that call has to go on to the next definition.
[[gnu::tls_model("initial-exec")]] thread_local bool in_library = false;

// It runs early because a signal handler may call poll(), and may not call dlsym().
[[gnu::constructor]] void find_next_poll() {
    next_poll = reinterpret_cast<Poll*>(dlsym(RTLD_NEXT, "poll"));
}

}  // namespace

void xprtrdma::run::redirect_poll() {
    library_poll = XPRTRDMA_LIBRARY(xprtrdma_nfs_poll);
}

// <poll.h> may define poll() inline, to check its arguments, so this has another name here.
extern "C" XPRTRDMA_API int poll_hook(pollfd* waits, nfds_t count, int timeout_ms) __asm__("poll");

int poll_hook(pollfd* waits, nfds_t count, int timeout_ms) {
    if (Poll* const ours = library_poll; ours != nullptr && count == 1 && !in_library) {
        in_library = true;
        const int result = ours(waits, count, timeout_ms);
        in_library = false;
        return result;
    }
    // Another library's constructor may come first.
    if (next_poll == nullptr) {
        find_next_poll();
    }
    return next_poll.load()(waits, count, timeout_ms);
}
