#pragma once

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "base/descriptor.hpp"
#include "base/fork.hpp"

namespace xprtrdma {

/// The one descriptor that an owner waits on: an epoll set.
/// It calls nobody back. It marks watches as ready, and their owners look when they are run.
class Poller : Immovable {
public:
    struct Events {
        std::array<epoll_event, 32> list;
        int count = 0;
    };

    /// Throws Error.
    Poller();

    [[nodiscard]] int fd() const noexcept { return epoll_.get(); }

    /// Sleeps until a descriptor is ready, the time is up (-1: never) or a signal arrives.
    /// It touches no state, so one thread may sleep here while another uses the owner.
    /// It is a cancellation point.
    void wait(Events& events, int timeout_ms) const {
        events.count =
            epoll_wait(fd(), events.list.data(), static_cast<int>(events.list.size()), timeout_ms);
    }

    void mark(const Events& events) noexcept {
        for (int i = 0; i < events.count; ++i) {
            Slot& slot = slots_[events.list[static_cast<std::size_t>(i)].data.u32];
            if (slot == Slot::idle) {
                slot = Slot::ready;
            }
        }
    }

    /// For when events may have been lost: an edge-triggered descriptor is reported only once.
    void mark_all() noexcept { std::ranges::replace(slots_, Slot::idle, Slot::ready); }

    void poll(int timeout_ms) {
        Events events;
        wait(events, timeout_ms);
        mark(events);
    }

private:
    friend class Watch;
    enum class Slot : std::uint8_t { free, idle, ready };

    Descriptor epoll_;
    ForkRule fork_rule_;
    std::vector<Slot> slots_;
};

/// A descriptor's membership of a Poller. Destroy it before closing the descriptor.
class Watch : Immovable {
public:
    Watch(Poller& poller, int fd, std::uint32_t events = EPOLLIN,
          InChild in_child = InChild::closed);
    ~Watch();

    /// Whether the descriptor was reported since the last call. It can be wrongly true.
    bool take() noexcept {
        Poller::Slot& slot = poller_.slots_[slot_];
        const bool ready = slot == Poller::Slot::ready;
        slot = Poller::Slot::idle;
        return ready;
    }

    /// Makes a system call only if `events` differs from the current set.
    void change(std::uint32_t events) noexcept {
        if (events != events_) {
            events_ = events;
            control(EPOLL_CTL_MOD);
        }
    }

    /// Has the Poller report an edge-triggered descriptor once more, if that is ready. Any thread
    /// may call this, unless another calls change().
    void report_again() noexcept { control(EPOLL_CTL_MOD); }

private:
    int control(int operation) noexcept;

    Poller& poller_;
    int fd_;
    std::uint32_t events_;
    std::uint32_t slot_ = 0;
    ForkRule fork_rule_;
};

}  // namespace xprtrdma
