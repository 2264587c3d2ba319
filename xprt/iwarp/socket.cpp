#include "xprt/iwarp/socket.hpp"

#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <array>
#include <cerrno>

#include "base/scatter.hpp"

namespace xprtrdma::xprt::iwarp {
namespace {

void set_option(const Descriptor& socket, int level, int name, int value) {
    if (setsockopt(socket.get(), level, name, &value, sizeof value) != 0) {
        throw Error(errno, "cannot set option %d of a TCP socket: %s", name, describe(errno));
    }
}

Descriptor tcp_socket(const Address& address, std::uint8_t tos) {
    Descriptor socket(::socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!socket) {
        const int code = errno;
        throw Error(code, "cannot open a TCP socket for %s: %s; check the address and ulimit -n",
                    address.text().c_str(), describe(code));
    }
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    if (tos != 0) {
        // An IPv6 socket may carry IPv4 too.
        set_option(socket, IPPROTO_IP, IP_TOS, tos);
        if (address.family() == AF_INET6) {
            set_option(socket, IPPROTO_IPV6, IPV6_TCLASS, tos);
        }
    }
    return socket;
}

// A non-blocking call that a signal cut short is retried when the Poller next reports the socket.
Transfer outcome(ssize_t result) {
    if (result >= 0) [[likely]] {
        return {static_cast<std::size_t>(result)};
    }
    const int code = errno;
    return {0, code == EAGAIN || code == EINTR ? 0 : code, code == EINTR};
}

}  // namespace

Descriptor open_socket(const Route& route, std::uint8_t tos) {
    Descriptor socket = tcp_socket(route.server, tos);
    if (route.source && bind(socket.get(), route.source.get(), route.source.size()) != 0) {
        const int code = errno;
        throw Error(code,
                    "cannot connect to %s from %s: %s; give an address of this machine, in the "
                    "server's family",
                    route.server.text().c_str(), route.source.text().c_str(), describe(code));
    }
    return socket;
}

Descriptor open_listening_socket(const Address& address, std::uint8_t tos) {
    Descriptor socket = tcp_socket(address, tos);
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    if (bind(socket.get(), address.get(), address.size()) != 0 ||
        listen(socket.get(), SOMAXCONN) != 0) {
        const int code = errno;
        throw Error(code,
                    "cannot listen for iWARP on %s: %s; give an address of this machine and a "
                    "free TCP port",
                    address.text().c_str(), describe(code));
    }
    return socket;
}

Address bound_address(const Descriptor& socket) noexcept {
    sockaddr_storage storage{};
    socklen_t size = sizeof storage;
    auto* address = reinterpret_cast<sockaddr*>(&storage);
    return getsockname(socket.get(), address, &size) == 0 ? Address(address) : Address();
}

Transfer write_some(const Descriptor& socket, std::span<iovec> parts, bool boundary) noexcept {
    const int flags = MSG_NOSIGNAL | MSG_DONTWAIT | (boundary ? MSG_EOR : 0);
    if (parts.size() == 1) {
        return outcome(send(socket.get(), parts[0].iov_base, parts[0].iov_len, flags));
    }
    msghdr message{};
    message.msg_iov = parts.data();
    message.msg_iovlen = parts.size();
    return outcome(sendmsg(socket.get(), &message, flags));
}

Transfer read_some(const Descriptor& socket, MutableBytes first, MutableBytes second,
                   bool wait) noexcept {
    const int flags = wait ? 0 : MSG_DONTWAIT;
    ssize_t result = 0;
    if (first.empty()) {
        result = recv(socket.get(), second.data(), second.size(), flags);
    } else {
        std::array parts{as_iovec(first), as_iovec(second)};
        msghdr message{};
        message.msg_iov = parts.data();
        message.msg_iovlen = parts.size();
        result = recvmsg(socket.get(), &message, flags);
    }
    return result == 0 ? Transfer{0, ECONNRESET} : outcome(result);
}

void allow_naps(const Descriptor& socket) noexcept {
    // The kernel rounds it up to a tick, of 10 ms at most, and may be one tick late.
    const timeval limit{0, 4000};
    if (setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0) {
        fcntl(socket.get(), F_SETFL, 0);
    }
}

void abandon_backlog(const Descriptor& socket) noexcept {
    int backlog = 0;
    if (ioctl(socket.get(), SIOCOUTQ, &backlog) == 0 && backlog > 0) {
        const linger at_once{1, 0};
        setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    }
}

}  // namespace xprtrdma::xprt::iwarp
