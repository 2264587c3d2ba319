#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <cstdlib>

#include "rpc/libnfs/attachment.hpp"
#include "rpc/libnfs/hooks.hpp"

namespace xprtrdma::libnfs {
namespace {

/// Set when a connect has failed, so that libnfs's next strerror() gets our text for it.
thread_local bool explaining = false;

/// Runs `body`, and fails as a system call does if it throws. The thread may be cancelled in it.
template <typename Body>
ssize_t as_system_call(Attachment& attachment, Body body) {
    try {
        return body();
    } catch (const std::exception&) {
        attachment.on_failure();
        // libnfs would take these to mean that it should wait and carry on.
        const int code = rpc::last_error().code();
        errno = code == EAGAIN || code == EINTR || code == EINPROGRESS ? EIO : code;
        return -1;
    }
}

Scatter scatter(const iovec* parts, int count) noexcept {
    return Scatter({parts, static_cast<std::size_t>(count)});
}

template <typename Real>
ssize_t transmit(int fd, const iovec* parts, int count, Real original) {
    Attachment* const attachment = Attachment::of_socket(fd);
    if (attachment == nullptr) {
        return original();
    }
    return as_system_call(*attachment, [&] {
        if (attachment->on_channel() || attachment->on_tcp()) {
            return attachment->send(scatter(parts, count));
        }
        attachment->refuse_nfs(scatter(parts, count));
        return original();
    });
}

template <typename Real>
ssize_t receive(int fd, const iovec* parts, int count, Real original) {
    GssSession::expect_no_verifier();
    Attachment* const attachment = Attachment::of_socket(fd);
    if (attachment == nullptr) {
        return original();
    }
    if (!attachment->on_channel() && !attachment->on_tcp()) {
        // libnfs 6 reads on after a failed connect, and an error here would replace the real one.
        errno = EAGAIN;
        return attachment->unconnected() ? -1 : original();
    }
    return as_system_call(*attachment, [&] { return attachment->receive(scatter(parts, count)); });
}

ssize_t on_send(int fd, const void* bytes, std::size_t length, int flags) {
    const iovec part{const_cast<void*>(bytes), length};
    return transmit(fd, &part, 1, [&] { return ::send(fd, bytes, length, flags); });
}

ssize_t on_writev(int fd, const iovec* parts, int count) {
    return transmit(fd, parts, count, [&] { return ::writev(fd, parts, count); });
}

ssize_t on_recv(int fd, void* room, std::size_t length, int flags) {
    const iovec part{room, length};
    return receive(fd, &part, 1, [&] { return ::recv(fd, room, length, flags); });
}

ssize_t on_readv(int fd, const iovec* parts, int count) {
    return receive(fd, parts, count, [&] { return ::readv(fd, parts, count); });
}

/// libnfs's synchronous functions wait here. If the thread is cancelled, the buffer of its READ or
/// WRITE may be about to go with its stack, and the server must lose its key first.
int on_poll(pollfd* waits, nfds_t count, int timeout_ms) {
    const auto fence = [&] {
        for (const pollfd& wait : std::span(waits, count)) {
            Attachment* const attachment = Attachment::of_socket(wait.fd);
            if (attachment != nullptr && attachment->on_channel() &&
                !attachment->channel().torn()) {
                attachment->channel().recall_loans();
            }
        }
    };
    return undo_if_unwound([&] { return Notifier::poll(waits, count, timeout_ms); }, fence);
}

int on_getaddrinfo(const char* name, const char* service, const addrinfo* hints, addrinfo** found) {
    ServerAddresses::note_lookup(name);
    return ::getaddrinfo(name, service, hints, found);
}

int on_connect(int fd, const sockaddr* peer, socklen_t size) {
    Attachment* const attachment = Attachment::of_peer(peer);
    if (attachment == nullptr) {
        Attachment::forget_socket(fd);
        return ::connect(fd, peer, size);
    }
    Address address(peer);
    const ssize_t taken = as_system_call(
        *attachment, [&]() -> ssize_t { return attachment->connect(fd, address) ? 1 : 0; });
    explaining = taken < 0;
    if (explaining) {
        const int code = errno;
        attachment->explain_failed_connect();
        errno = code;
        return -1;
    }
    return taken > 0 ? 0 : ::connect(fd, address.get(), address.size());
}

/// Puts the cause and the remedy of a failed connect into libnfs's own error text.
const char* on_strerror(int code) {
    return std::exchange(explaining, false) ? rpc::last_error().text() : std::strerror(code);
}

int on_getsockopt(int fd, int level, int name, void* value, socklen_t* size) {
    const Attachment* attachment = Attachment::of_socket(fd);
    if (attachment == nullptr || !attachment->replaced() || level != SOL_SOCKET ||
        (name != SO_ERROR && name != SO_TYPE)) {
        return ::getsockopt(fd, level, name, value, size);
    }
    const int answer = name == SO_TYPE ? SOCK_STREAM : 0;
    *size = std::min<socklen_t>(*size, sizeof answer);
    std::memcpy(value, &answer, *size);
    return 0;
}

int on_close(int fd) {
    if (Attachment* attachment = Attachment::of_socket(fd)) {
        attachment->on_close();
    }
    return ::close(fd);
}

/// Every build of libnfs calls free() on a context that it destroys, so this is where an
/// attachment ends.
void on_free(void* memory) {
    Attachment::on_free(memory);
    std::free(memory);
}

/// Throws Error unless the hooks will see everything that libnfs does with its socket.
void check_imports(const ImportTable& table) {
    for (const char* name : {"connect", "getsockopt", "close", "free", "recv",
                             table.has("send") ? "send" : "writev"}) {
        if (!table.has(name)) {
            throw Error(ENOTSUP,
                        "cannot attach: this libnfs has no import slot for %s; use libnfs 4 to 8",
                        name);
        }
    }
    // No known release has these. The other ways to move bytes, such as sendto and recvmsg, are
    // there for UDP.
    for (const char* name : {"sendmsg", "sendmmsg", "recvmmsg", "sendfile", "sendfile64", "splice",
                             "io_uring_submit"}) {
        if (table.has(name)) {
            throw Error(ENOTSUP,
                        "cannot attach: this libnfs uses %s, which cannot be redirected; use "
                        "libnfs 4 to 8",
                        name);
        }
    }
}

}  // namespace

void hook_sockets(const ImportTable& table) {
    check_imports(table);
    const std::initializer_list<ImportTable::Hook> hooks{{"free", on_free},
                                                         {"close", on_close},
                                                         {"send", on_send},
                                                         {"writev", on_writev},
                                                         {"recv", on_recv},
                                                         {"readv", on_readv},
                                                         {"connect", on_connect},
                                                         {"getsockopt", on_getsockopt},
                                                         {"strerror", on_strerror},
                                                         {"poll", on_poll},
                                                         {"getaddrinfo", on_getaddrinfo}};
    table.redirect(hooks);
}

}  // namespace xprtrdma::libnfs
