#pragma once

#include <memory>

#include "rpc/libnfs/direct_wait.hpp"
#include "rpc/libnfs/waker.hpp"

namespace xprtrdma::libnfs {

/// How a channel gets libnfs to read: when it has a reply ready, or when its transport has work.
///
/// The socket that libnfs polls is an EventFd. Whenever the program may be waiting, either that is
/// readable or the Waker is armed. A program that waits in a DirectWait looks at neither. The
/// channel's lock covers all of this.
class Doorbell : Immovable {
public:
    /// What is known of the transport's descriptor.
    enum class Work : std::uint8_t {
        /// There is none, or it will ring for it.
        none,
        ready,
        unknown,
    };

    ~Doorbell() { leave_socket(); }

    /// Starts to watch a transport's descriptor, unless it is watching one. Throws Error.
    void watch(int transport);
    void unwatch() noexcept;
    [[nodiscard]] bool watching() const noexcept { return waker_ != nullptr; }
    /// Takes the place of libnfs's socket. Throws Error.
    void replace_socket(int socket);
    /// That descriptor is no longer ours. It needs no lock.
    void leave_socket() noexcept;

    /// libnfs has something to read.
    void ring() noexcept;
    /// Each look at the transport is a system call, so this says `ready` once for each wake-up.
    Work take_work() noexcept;
    /// libnfs has found nothing to read, and may now wait.
    void rest() noexcept;

    /// In a child, as fork() returns: stops using what is the parent's. Unless the channel is
    /// `torn`, a new socket then makes libnfs call it. Throws Error.
    void after_fork(bool torn);

private:
    void keep_readable() noexcept;
    void open_direct_wait();

    EventFd readable_;
    EventFd kick_;
    int socket_ = -1;
    int transport_ = -1;
    std::unique_ptr<Waker> waker_;
    std::atomic<DirectWait*> direct_ = nullptr;
    /// Whether take_work() has said `ready` since the Waker was armed.
    bool taken_ = false;
};

}  // namespace xprtrdma::libnfs
