#include "base/timer.hpp"

#include <sys/timerfd.h>

#include <cerrno>

#include "base/fault.hpp"

namespace xprtrdma {
namespace {

Descriptor open_timer() {
    Descriptor timer(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
    if (!timer) {
        throw Error(errno, "cannot create a timer: %s; check ulimit -n", describe(errno));
    }
    return timer;
}

}  // namespace

SystemTimer::SystemTimer(Poller& poller) : timer_(open_timer()), watch_(poller, timer_.get()) {}

void SystemTimer::keep_readable(bool on) noexcept {
    kept_readable_ = on;
    arm();
}

void SystemTimer::set(Time when) noexcept {
    due_ = when;
    if (!kept_readable_) {
        arm();
    }
}

bool SystemTimer::take_expiry() noexcept {
    if (!watch_.take() || now() < due_) {
        return false;
    }
    set(never);
    return true;
}

/// The descriptor stops being readable, until the time that it is now set for.
void SystemTimer::arm() noexcept {
    itimerspec setting{};
    if (const Time when = kept_readable_ ? Time() : due_; when != never) {
        // A zero would unset the timer.
        const auto since_boot = std::max(when.time_since_epoch(), Duration(1));
        const auto seconds = std::chrono::floor<std::chrono::seconds>(since_boot);
        setting.it_value.tv_sec = seconds.count();
        setting.it_value.tv_nsec = std::chrono::nanoseconds(since_boot - seconds).count();
    }
    timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

}  // namespace xprtrdma
