// The connections of libnfs's own socket, and how `soft` ends the calls on them.

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/wakeup.hpp"
#include "rpc/libnfs/tcp_socket.hpp"

namespace xprtrdma::libnfs {

TcpSocket::~TcpSocket() {
    if (fork_guard_.inherited()) {
        std::ignore = thread_.release();
    }
}

bool TcpSocket::connect(int fd, bool persists) {
    const auto held = lock();
    const Time now = rpc::Client::now();
    const bool stood_in = standing_in_.exchange(false);
    // libnfs writes again every call that it still wants, so only their deadlines are kept.
    std::erase_if(calls_, [&](const auto& call) {
        return call.second.deadline == never || (stood_in && !call.second.wanted);
    });
    bool overdue = false;
    for (auto& [xid, call] : calls_) {
        call.wanted = false;
        overdue = overdue || now >= call.deadline;
    }
    const bool failed = std::exchange(reconnects_, true) && !stream_.answered;
    stream_ = {};
    if (!whole_replies_) {
        ready_.clear();
        delivered_ = 0;
    }
    parents_ = false;
    watched_ = -1;
    if (options_.transport.hard) {
        return false;
    }
    if (!stood_in && (overdue || (failed && persists))) {
        const Descriptor always_ready = open_eventfd();
        if (eventfd_write(always_ready.get(), 1) != 0 ||
            dup3(always_ready.get(), fd, O_CLOEXEC) < 0) {
            throw Error(errno, "cannot replace libnfs's socket: %s", describe(errno));
        }
        standing_in_ = true;
        return true;
    }
    watched_ = fd;
    connect_deadline_ = now + std::min(options_.transport.connect_timeout, options_.soft_limit());
    if (!thread_) {
        start_watching();
    }
    return false;
}

void TcpSocket::on_close() noexcept {
    const std::lock_guard held(mutex_);
    watched_ = -1;
    calls_.clear();
    ready_.clear();
    delivered_ = 0;
    reconnects_ = standing_in_ = false;
}

void TcpSocket::start_watching() {
    thread_ = std::make_unique<TimerThread>([this] { return break_if_overdue(); });
}

/// Returns when to look again. That is before the deadline of any call or connect that begins now.
Time TcpSocket::break_if_overdue() noexcept {
    const ForkLock no_fork;
    const Time now = rpc::Client::now();
    const std::unique_lock held(mutex_, std::try_to_lock);
    const Time soon = now + std::chrono::milliseconds(100);
    if (!held) {
        return soon;
    }
    Time due = now + std::min(options_.transport.connect_timeout, options_.soft_limit());
    if (watched_ < 0) {
        return std::min(due, calls_.empty() ? never : soon);
    }
    sockaddr peer{};
    socklen_t size = sizeof peer;
    if (getpeername(watched_, &peer, &size) != 0) {
        due = std::min(due, connect_deadline_);
    }
    for (const auto& [xid, call] : calls_) {
        due = std::min(due, call.deadline);
    }
    if (now < due) {
        return due;
    }
    // The connection is kept while it has unread bytes, because they may be the overdue reply.
    if (int unread = 0; ioctl(watched_, FIONREAD, &unread) != 0 || unread == 0) {
        // This resets the connection, so that what is still unsent cannot reach the server later.
        const sockaddr nowhere{.sa_family = AF_UNSPEC, .sa_data = {}};
        std::ignore = ::connect(std::exchange(watched_, -1), &nowhere, sizeof nowhere);
    }
    return soon;
}

}  // namespace xprtrdma::libnfs
