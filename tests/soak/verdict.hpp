#pragma once

// How any thread or child process fails the run. Boost.Test's macros serve the main thread only.

#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <string>

namespace soak {

using Clock = std::chrono::steady_clock;

/// No fault lasts nearly this long, so a call that does is lost.
constexpr std::chrono::seconds stuck_after{120};

/// Ends the process at once, since other threads may be waiting for a fault to be mended.
[[noreturn]] inline void fail(const std::string& why) {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
    dprintf(STDOUT_FILENO, "soak: FAILED: %s\n", why.c_str());
    _exit(1);
}

}  // namespace soak
