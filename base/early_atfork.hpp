#pragma once

#include <pthread.h>

/// The launcher's preloaded library defines this. Its handlers run as if they had been registered
/// when the process started.
extern "C" [[gnu::weak, gnu::visibility("default")]] int xprtrdma_preload_atfork(
    void (*prepare)(), void (*parent)(), void (*child)()) noexcept;

namespace xprtrdma {

/// As pthread_atfork, for code that may be loaded late, and is never unloaded.
///
/// Handlers that prepare for a fork run latest first. If ours took a lock before the program's took
/// its own, it would deadlock with a thread that connects while it holds the program's.
inline void early_atfork(void (*prepare)(), void (*parent)(), void (*child)()) noexcept {
    if (xprtrdma_preload_atfork == nullptr ||
        xprtrdma_preload_atfork(prepare, parent, child) != 0) {
        pthread_atfork(prepare, parent, child);
    }
}

}  // namespace xprtrdma
