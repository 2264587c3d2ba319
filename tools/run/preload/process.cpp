// What the preloaded library does for the process as a whole: its plan, fork, poll and sanitizers.

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "tools/run/preload/preload.hpp"
#include "xprtrdma/xprtrdma.h"

namespace {

using Poll = int(pollfd*, nfds_t, int);

struct ForkHandlers {
    void (*prepare)();
    void (*parent)();
    void (*child)();
};

/// There is room for the hooks', and for those of several copies of libxprtrdma.
ForkHandlers fork_handlers[8];
unsigned fork_handler_count = 0;
/// Held throughout a fork, so that no handler is run after it that was not run before it.
pthread_mutex_t fork_handlers_mutex = PTHREAD_MUTEX_INITIALIZER;

const char* plan_text = nullptr;

std::atomic<Poll*> library_poll = nullptr;
Poll* next_poll = nullptr;
/// The library calls poll() in its turn, and that call has to go on to the next definition.
[[gnu::tls_model("initial-exec")]] thread_local bool in_library = false;

void before_fork() {
    pthread_mutex_lock(&fork_handlers_mutex);
    for (unsigned i = fork_handler_count; i > 0; --i) {
        fork_handlers[i - 1].prepare();
    }
}

template <auto which>
void after_fork() {
    for (unsigned i = 0; i < fork_handler_count; ++i) {
        (fork_handlers[i].*which)();
    }
    pthread_mutex_unlock(&fork_handlers_mutex);
}

/// Another library's constructor may need this before ours has run. A signal handler that calls
/// poll() comes after both, and could not call dlsym().
[[gnu::constructor]] void start() {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, [] {
        const char* const plan = std::getenv(xprtrdma::run::plan_variable);
        plan_text = plan != nullptr ? strdup(plan) : nullptr;
        next_poll = reinterpret_cast<Poll*>(xprtrdma_preload_dlsym(RTLD_NEXT, "poll"));
        pthread_atfork(before_fork, after_fork<&ForkHandlers::parent>,
                       after_fork<&ForkHandlers::child>);
    });
}

}  // namespace

int xprtrdma_preload_atfork(void (*prepare)(), void (*parent)(), void (*child)()) noexcept {
    start();
    pthread_mutex_lock(&fork_handlers_mutex);
    const bool has_room = fork_handler_count < sizeof fork_handlers / sizeof *fork_handlers;
    if (has_room) {
        fork_handlers[fork_handler_count++] = {prepare, parent, child};
    }
    pthread_mutex_unlock(&fork_handlers_mutex);
    return has_room ? 0 : ENOMEM;
}

const char* xprtrdma_preload_plan() noexcept {
    start();
    return plan_text != nullptr ? plan_text : "";
}

void xprtrdma_preload_redirect_poll(Poll* poll) noexcept {
    library_poll = poll;
}

extern "C" {

// <poll.h> may define poll() inline, to check its arguments, so this has another name here.
XPRTRDMA_API int poll_hook(pollfd* waits, nfds_t count, int timeout_ms) __asm__("poll");

int poll_hook(pollfd* waits, nfds_t count, int timeout_ms) {
    if (Poll* const ours = library_poll; ours != nullptr && count == 1 && !in_library) {
        in_library = true;
        const int result = ours(waits, count, timeout_ms);
        in_library = false;
        return result;
    }
    if (next_poll == nullptr) {
        start();
    }
    return next_poll(waits, count, timeout_ms);
}

/// GCC's AddressSanitizer aborts if any library is loaded before its own, in case that replaces
/// malloc. It asks this function for its options, unless the program has one of its own.
XPRTRDMA_API const char* asan_options() __asm__("__asan_default_options");

const char* asan_options() {
    return xprtrdma::run::asan_option;
}
}
