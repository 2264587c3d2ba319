#include "xprt/iwarp/socket.hpp"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <tuple>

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
Transfer as_transfer(ssize_t result) {
    if (result >= 0) {
        return {static_cast<std::size_t>(result)};
    }
    const int code = errno;
    return {0, code == EAGAIN || code == EINTR ? 0 : code};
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
        return as_transfer(send(socket.get(), parts[0].iov_base, parts[0].iov_len, flags));
    }
    msghdr message{};
    message.msg_iov = parts.data();
    message.msg_iovlen = parts.size();
    return as_transfer(sendmsg(socket.get(), &message, flags));
}

Transfer read_some(const Descriptor& socket, std::span<iovec> parts) noexcept {
    ssize_t result = 0;
    if (parts.size() == 1) {
        result = recv(socket.get(), parts[0].iov_base, parts[0].iov_len, MSG_DONTWAIT);
    } else {
        msghdr message{};
        message.msg_iov = parts.data();
        message.msg_iovlen = parts.size();
        result = recvmsg(socket.get(), &message, MSG_DONTWAIT);
    }
    return result == 0 ? Transfer{0, ECONNRESET} : as_transfer(result);
}

void hang_up(const Descriptor& socket) noexcept {
    shutdown(socket.get(), SHUT_RDWR);
}

void abandon_backlog(const Descriptor& socket) noexcept {
    int backlog = 0;
    if (ioctl(socket.get(), SIOCOUTQ, &backlog) == 0 && backlog > 0) {
        // Linux aborts a TCP connection that is connected to no address.
        const sockaddr none{.sa_family = AF_UNSPEC, .sa_data = {}};
        std::ignore = connect(socket.get(), &none, sizeof none);
    }
}

}  // namespace xprtrdma::xprt::iwarp
