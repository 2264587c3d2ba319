#pragma once

#include <poll.h>

#include <atomic>

#include "base/immovable.hpp"

namespace xprtrdma::libnfs {

/// Stands in for a poll() on nothing but a channel's socket, and sleeps on the transport's own
/// descriptor instead. That saves the Waker's work, which is two system calls and a turn of a
/// kernel thread for each reply.
///
/// Nothing depends on it. While it is in use the socket is left readable, so a program that waits
/// in some other way next time calls libnfs at once, and the channel then arms its Waker again.
///
/// There is one for each descriptor number that a channel has had. It is never freed and takes no
/// lock, because a thread may be polling while another destroys the context.
class DirectWait : Immovable {
public:
    /// Null unless these arguments of poll() are an open channel's socket alone, with POLLIN and
    /// perhaps POLLOUT.
    static DirectWait* for_poll(const pollfd* waits, nfds_t count) noexcept;
    /// As poll(). It is a cancellation point.
    int poll(pollfd& wait, int timeout_ms);

    // The rest is the channel's.

    /// `kick` is a descriptor that the channel makes readable to end a sleep. Throws
    /// std::bad_alloc.
    static DirectWait& open(int socket, int transport, int kick);
    void close() noexcept { transport_ = -1; }

    /// libnfs has something to read. Returns whether a sleeper has to be kicked.
    bool announce() noexcept {
        news_ = true;
        return sleepers_ > 0;
    }
    /// Whether the program has waited here since libnfs last found nothing to read.
    [[nodiscard]] bool used() const noexcept { return used_.load(std::memory_order_relaxed); }
    /// Whether the transport's descriptor has been found readable since the last call.
    bool take_wakeup() noexcept { return woken_.exchange(false); }
    /// libnfs has found nothing to read. Returns used(), which it resets.
    bool end_round() noexcept {
        news_.store(false, std::memory_order_relaxed);
        return used_.exchange(false, std::memory_order_relaxed);
    }

private:
    int sleep(int timeout_ms);

    std::atomic<int> transport_ = -1;
    std::atomic<int> kick_ = -1;
    std::atomic<int> sleepers_ = 0;
    std::atomic<bool> news_ = false;
    std::atomic<bool> used_ = false;
    std::atomic<bool> woken_ = false;
    /// Whether the last poll() was answered without asking the kernel.
    std::atomic<bool> answered_alone_ = false;
};

}  // namespace xprtrdma::libnfs
