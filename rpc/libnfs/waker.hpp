#pragma once

#include <atomic>
#include <thread>

#include "base/descriptor.hpp"
#include "base/immovable.hpp"
#include "rpc/libnfs/aio_poll.hpp"

namespace xprtrdma::libnfs {

/// The descriptor that libnfs polls in place of a socket. The transport's own will not do, because
/// libnfs also waits for POLLOUT; an eventfd is always writable.
class EventFd : Immovable {
public:
    /// Throws Error.
    EventFd();

    [[nodiscard]] int fd() const noexcept { return event_.get(); }
    /// Makes it readable. It costs a system call only once between clears.
    void signal() noexcept;
    [[nodiscard]] bool signalled() const noexcept { return signalled_; }
    void clear() noexcept;
    /// Stops sharing it with the parent process. Throws Error.
    void renew();

private:
    Descriptor event_;
    bool signalled_ = false;
};

/// Signals an EventFd when another descriptor becomes readable, once for each arm(). The kernel
/// does that by itself, as the completion of an AIO poll. Only where it refuses is a thread
/// started.
class Waker : Immovable {
public:
    Waker(int watched, EventFd& target) noexcept;
    ~Waker();

    /// Call it after each EventFd::clear(). The kernel queues an AIO completion before it signals
    /// the eventfd, so if this finds the last poll unfinished, its signal is still to come.
    void arm() noexcept;
    /// Whether the descriptor has been readable since arm(), so that the EventFd is or is about to
    /// be. If neither this nor waiting() is true, nothing is known.
    [[nodiscard]] bool fired() const noexcept { return aio_.fired(); }
    [[nodiscard]] bool waiting() const noexcept { return aio_.waiting(); }

private:
    void start_thread();
    void relay() noexcept;

    int watched_;
    EventFd& target_;

    AioPoll aio_;

    /// Wakes the thread when one of the two flags below has changed.
    Descriptor wake_thread_;
    std::atomic<bool> armed_ = false;
    std::atomic<bool> stopping_ = false;
    std::thread thread_;
};

}  // namespace xprtrdma::libnfs
