#pragma once

#include "base/descriptor.hpp"
#include "base/timer.hpp"

namespace xprtrdma {

/// Opens a non-blocking eventfd. Throws Error.
Descriptor open_eventfd();

/// How a state machine asks its owner to run it, when it has work that no other descriptor shows.
/// This class only keeps the request; TimerWakeup also wakes an owner that sleeps.
class Wakeup : Immovable {
public:
    virtual ~Wakeup() = default;

    [[nodiscard]] bool requested() const noexcept { return requested_; }
    void request() noexcept { set(true); }
    void clear() noexcept { set(false); }

private:
    void set(bool requested) noexcept {
        if (requested_ != requested) {
            requested_ = requested;
            changed();
        }
    }
    virtual void changed() noexcept {}

    bool requested_ = false;
};

/// Keeps a Poller's descriptor readable for as long as the request stands. It does that through the
/// owner's timer, and so takes no descriptor.
class TimerWakeup final : public Wakeup {
public:
    explicit TimerWakeup(SystemTimer& timer) noexcept : timer_(timer) {}

private:
    void changed() noexcept override { timer_.keep_readable(requested()); }

    SystemTimer& timer_;
};

}  // namespace xprtrdma
