#pragma once

// What pthread_cancel() does to the library.
//
// A cancelled thread unwinds from its next cancellation point, and nearly every system call is one.
// The state machines cannot be left half way, so they run with cancellation disabled. A thread can
// end only where it sleeps. The functions on the way there are not noexcept and have no
// `catch (...)`, either of which would abort the process. They clean up in destructors.

#include <pthread.h>

#include <ext/atomicity.h>
#include <type_traits>

#include "base/immovable.hpp"

namespace xprtrdma {

/// Lets a thread that holds a CancelGuard be cancelled while it sleeps, if it could be before it
/// took that guard. One that is made by default never lets it.
class CancelPoint {
public:
    CancelPoint() = default;

    template <typename Sleep>
    void during(Sleep sleep) const {
        if (open_) {
            pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, nullptr);
        }
        sleep();
        if (open_) {
            pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
        }
    }
    /// For a wait that has no cancellation point of its own.
    void check() const { during(pthread_testcancel); }

private:
    friend class CancelGuard;
    bool open_ = false;
};

/// Holds off the cancellation of this thread. They nest, and cost no system call.
class CancelGuard : Immovable {
public:
    CancelGuard() noexcept {
        // In a process with one thread, no other thread can call pthread_cancel().
        if (!__gnu_cxx::__is_single_threaded()) {
            int before = PTHREAD_CANCEL_DISABLE;
            pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
            point_.open_ = before == PTHREAD_CANCEL_ENABLE;
        }
    }
    ~CancelGuard() {
        if (point_.open_) {
            pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, nullptr);
        }
    }

    /// Valid while the guard lives.
    [[nodiscard]] CancelPoint point() const noexcept { return point_; }

private:
    CancelPoint point_;
};

/// Returns `body()`. If that is left by an exception or by the thread's cancellation, runs `undo`.
template <typename Body, typename Undo>
auto undo_if_unwound(Body body, Undo undo) {
    struct Scope {
        Undo& undo;
        bool finished = false;
        ~Scope() {
            if (!finished) {
                undo();
            }
        }
    } scope{undo};
    if constexpr (std::is_void_v<decltype(body())>) {
        body();
        scope.finished = true;
    } else {
        auto result = body();
        scope.finished = true;
        return result;
    }
}

}  // namespace xprtrdma
