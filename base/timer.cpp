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

Duration ask_coarse_clock(int (*ask)(clockid_t, timespec*)) noexcept {
    timespec value;
    ask(CLOCK_MONOTONIC_COARSE, &value);
    return std::chrono::seconds(value.tv_sec) + std::chrono::nanoseconds(value.tv_nsec);
}

}  // namespace

SystemTimer::SystemTimer(Poller& poller)
    : tick_(ask_coarse_clock(clock_getres)), timer_(open_timer()), watch_(poller, timer_.get()) {}

Time SystemTimer::coarse_now() const noexcept {
    // That clock is a whole number of ticks, as of the last one, so it lags by up to two.
    return Time(ask_coarse_clock(clock_gettime) + 2 * tick_);
}

void SystemTimer::set(Time when) noexcept {
    // A zero would unset the timer.
    const auto since_boot = std::max(when.time_since_epoch(), Duration(1));
    const auto seconds = std::chrono::floor<std::chrono::seconds>(since_boot);
    itimerspec setting{};
    setting.it_value.tv_sec = seconds.count();
    setting.it_value.tv_nsec = std::chrono::nanoseconds(since_boot - seconds).count();
    timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

bool SystemTimer::take_expiry() noexcept {
    if (!watch_.take()) {
        return false;
    }
    std::uint64_t expiries = 0;
    return ::read(timer_.get(), &expiries, sizeof expiries) > 0;
}

}  // namespace xprtrdma
