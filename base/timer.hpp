#pragma once

#include <chrono>

#include "base/descriptor.hpp"
#include "base/poller.hpp"

namespace xprtrdma {

using Time = std::chrono::steady_clock::time_point;
using Duration = std::chrono::steady_clock::duration;

constexpr Time never = Time::max();

/// The clock, and one wake-up that is only ever brought forward. An owner with many deadlines
/// offers each one, and looks at them all when it rings, so a call costs no system call here.
class Alarm : Immovable {
public:
    virtual ~Alarm() = default;

    [[nodiscard]] virtual Time now() const noexcept = 0;
    /// Cheaper than now(), and within a few milliseconds of it; seldom earlier.
    [[nodiscard]] virtual Time soon() const noexcept { return now(); }
    [[nodiscard]] Time set_for() const noexcept { return set_for_; }

    void ring_by(Time when) noexcept {
        if (when < set_for_) [[unlikely]] {
            set_for_ = when;
            set(when);
        }
    }
    void ring_now() noexcept { ring_by(Time(Duration(1))); }

    /// True once per ring; the alarm is then unset.
    bool rang() noexcept {
        if (!expired()) [[likely]] {
            return false;
        }
        set_for_ = never;
        return true;
    }

private:
    virtual void set(Time when) noexcept = 0;
    virtual bool expired() noexcept = 0;

    Time set_for_ = never;
};

/// An Alarm that makes a Poller's descriptor readable.
class SystemAlarm final : public Alarm {
public:
    explicit SystemAlarm(Poller& poller);

    [[nodiscard]] Time now() const noexcept override { return std::chrono::steady_clock::now(); }
    [[nodiscard]] Time soon() const noexcept override;

private:
    void set(Time when) noexcept override;
    bool expired() noexcept override;

    Duration tick_;
    Descriptor timer_;
    Watch watch_;
};

}  // namespace xprtrdma
