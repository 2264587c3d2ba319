#pragma once

// The C boundary: where exceptions and faults become an errno and this thread's last error.

#include <cerrno>
#include <type_traits>

#include "base/cancellation.hpp"
#include "base/fault.hpp"

namespace xprtrdma::rpc {

/// What xprtrdma_last_error() reads.
Fault& last_error() noexcept;

/// Sets errno from last_error(), and returns it negated.
XPRTRDMA_SLOW_PATH int failure() noexcept;

/// Runs `body`, and returns its int, or 0 if it has none, or a negative errno if it throws. The
/// thread may be cancelled in it, so `body` takes a CancelGuard around what must not be cut short.
template <typename Body>
int guarded_cancellable(Body body) {
    try {
        if constexpr (std::is_void_v<decltype(body())>) {
            body();
            return 0;
        } else {
            return body();
        }
    } catch (const std::exception&) {
        last_error().capture();
        return failure();
    }
}

/// As guarded_cancellable(), but the thread cannot be cancelled while `body` runs.
template <typename Body>
int guarded(Body body) noexcept {
    const CancelGuard no_cancel;
    try {
        return guarded_cancellable(body);
    } catch (...) {
        last_error().capture();
        return failure();
    }
}

/// Throws Error if a pointer that the caller must give is null.
template <typename Pointer>
Pointer required(Pointer pointer, const char* what) {
    if (pointer == nullptr) {
        throw Error(EINVAL, "%s is NULL", what);
    }
    return pointer;
}

}  // namespace xprtrdma::rpc
