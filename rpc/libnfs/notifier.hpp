#pragma once

#include <poll.h>

#include <atomic>
#include <memory>
#include <optional>

#include "rpc/client/client.hpp"
#include "rpc/libnfs/one_shot_poll.hpp"

namespace xprtrdma::libnfs {

/// Gets libnfs to read whenever its channel has a reply or its transport has work, however the
/// program waits.
///
/// The descriptor that libnfs polls is an eventfd. The transport's own will not do, because libnfs
/// also waits for POLLOUT, and an eventfd is always writable. A program that waits in poll() below
/// sleeps on the transport's descriptor instead, which saves two system calls and a turn of a
/// kernel thread for each reply.
///
///     State       The eventfd                                 Entered when
///     armed       The kernel signals it when there is work    libnfs has read all there is
///     direct      Is left readable, so that a program which   The same, and the program came
///                 next waits elsewhere comes back at once     through poll() for that
///     signalled   Is readable                                 libnfs has something to read
///
/// An edge-triggered loop hears only of a change. `armed` is the only state in which libnfs is left
/// when such a loop has called it, and leaving that state writes the eventfd. So the loop always
/// has an event to come.
///
/// The channel's lock covers every member but the static one. run_transport() and unwatch() need
/// the client's too.
class Notifier : Immovable {
public:
    enum class State : std::uint8_t { armed, direct, signalled };

    /// As ::poll(), and a cancellation point like it. It takes no lock, so a signal handler may
    /// call it or jump out of it, and another thread may destroy the context meanwhile.
    static int poll(pollfd* waits, nfds_t count, int timeout_ms);

    /// Throws Error.
    Notifier();
    ~Notifier() { leave_socket(); }

    /// Starts to watch a transport, unless it is watching one. Throws Error.
    void watch(rpc::Client& client);
    /// Call it before that transport is closed.
    void unwatch() noexcept;
    [[nodiscard]] bool watching() const noexcept { return client_ != nullptr; }
    /// Takes the place of libnfs's socket. Throws Error.
    void replace_socket(int socket);
    /// That descriptor is no longer ours. It needs no lock.
    void leave_socket() noexcept;

    /// libnfs is reading, and the channel has no reply. Does the transport's work, if it has any.
    void run_transport();
    /// libnfs has something to read.
    void notify() noexcept;
    /// Whether libnfs is in the middle of reading, and is sure to read again before it returns.
    [[nodiscard]] bool will_read_again(bool has_reply) const noexcept {
        return reading_ && (!stops_early_ || has_reply);
    }
    /// libnfs has written calls.
    void on_written() noexcept;
    /// libnfs has read the last reply. `more` says whether it is sure to expect another.
    void on_replies_read(bool more) noexcept;
    /// libnfs has found nothing to read. `busy` says whether any call is yet to be answered.
    void on_nothing_read(bool busy) noexcept;

    /// In a child, as fork() returns: stops using what is the parent's. libnfs gets a readable
    /// eventfd of the child's own, which makes it call the channel.
    void after_fork() noexcept;

private:
    struct Shared;

    static int sleep(Shared& shared, int timeout_ms);
    void open_eventfd();
    void share();
    void enter(State state) noexcept;
    void signal() noexcept;

    /// libnfs 6 and 7 read until there is nothing. Others stop once they expect no reply.
    const bool stops_early_;
    State state_ = State::signalled;
    Descriptor event_;
    std::optional<ForkRule> closed_in_child_;
    /// libnfs's number for the same eventfd, or -1.
    int socket_ = -1;
    rpc::Client* client_ = nullptr;
    std::unique_ptr<OneShotPoll> one_shot_;
    /// Never null. It points to a spare while there is no socket or no transport.
    std::atomic<Shared*> shared_;
    /// Whether libnfs is in the middle of reading, and so needs no edge.
    bool reading_ = false;
};

}  // namespace xprtrdma::libnfs
