#pragma once

#include <chrono>
#include <ctime>

#include "base/descriptor.hpp"
#include "base/poller.hpp"

namespace xprtrdma {

using Time = std::chrono::steady_clock::time_point;
using Duration = std::chrono::steady_clock::duration;

constexpr Time never = Time::max();

/// Reads the clock of Time::clock::now() directly, which saves a call into libstdc++.
inline Time read_clock() noexcept {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return Time(std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec));
}

/// The clock, and one timer that is only ever brought forward. An owner with many deadlines gives
/// it each one, and looks at them all when it expires. A deadline later than the earliest therefore
/// costs no system call.
class Timer : Immovable {
public:
    virtual ~Timer() = default;

    [[nodiscard]] virtual Time now() const noexcept = 0;

    void expire_by(Time when) noexcept {
        if (when < set_for_) {
            set_for_ = when;
            set(when);
        }
    }

    /// True once for each expiry; the timer is then unset.
    bool expired() noexcept {
        if (!take_expiry()) {
            return false;
        }
        set_for_ = never;
        return true;
    }

private:
    virtual void set(Time when) noexcept = 0;
    virtual bool take_expiry() noexcept = 0;

    Time set_for_ = never;
};

/// A Timer that makes a Poller's descriptor readable.
class SystemTimer final : public Timer {
public:
    explicit SystemTimer(Poller& poller);

    [[nodiscard]] Time now() const noexcept override { return read_clock(); }
    /// While this is on, the descriptor is readable whether or not the timer has expired.
    void keep_readable(bool on) noexcept;

private:
    void set(Time when) noexcept override;
    bool take_expiry() noexcept override;
    void arm() noexcept;

    Time due_ = never;
    bool kept_readable_ = false;
    Descriptor timer_;
    Watch watch_;
};

}  // namespace xprtrdma
