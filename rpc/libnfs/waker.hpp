#pragma once

#include <linux/aio_abi.h>

#include <atomic>
#include <thread>

#include "base/descriptor.hpp"
#include "base/immovable.hpp"

namespace xprtrdma::libnfs {

/// The descriptor that libnfs polls in place of a socket. The transport's own will not do, because
/// libnfs also waits for POLLOUT; an eventfd is always writable.
class Bell : Immovable {
public:
    /// Throws Error.
    Bell();

    [[nodiscard]] int fd() const noexcept { return event_.get(); }
    /// Makes it readable. It costs a system call only once between clears.
    void ring() noexcept;
    void clear() noexcept;

private:
    Descriptor event_;
    bool rung_ = false;
};

/// Rings a bell when a descriptor becomes readable, once for each arm(). The kernel does that by
/// itself, as the completion of an AIO poll. Only where it refuses is a thread started.
class Waker : Immovable {
public:
    Waker(int watched, Bell& bell) noexcept;
    ~Waker();

    /// Call it after each Bell::clear(). A completion is visible before its ring is, so one that
    /// this misses has yet to ring.
    void arm() noexcept;

private:
    bool arm_aio() noexcept;
    void stop_aio() noexcept;
    void start_thread();
    void relay() noexcept;

    int watched_;
    Bell& bell_;

    aio_context_t aio_ = 0;
    bool polling_ = false;

    /// Tells the thread to look at the two flags again.
    Descriptor nudge_;
    std::atomic<bool> armed_ = false;
    std::atomic<bool> stopping_ = false;
    std::thread thread_;
};

}  // namespace xprtrdma::libnfs
