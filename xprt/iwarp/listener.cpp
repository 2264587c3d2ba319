#include "xprt/iwarp/listener.hpp"

#include <fcntl.h>

#include <cerrno>

#include "xprt/iwarp/stream.hpp"

namespace xprtrdma::xprt::iwarp {

TcpListener::TcpListener(Descriptor socket, const ProviderSettings& settings, Poller& poller)
    : crc_(settings.crc),
      poller_(poller),
      socket_(std::move(socket)),
      watch_(poller, socket_.get(), EPOLLIN, InChild::kept) {
    reserve_spare();
}

Address TcpListener::address() const noexcept {
    return bound_address(socket_);
}

std::unique_ptr<QueuePair> TcpListener::next() noexcept {
    if (!watch_.take() && !ready_) {
        return nullptr;
    }
    sockaddr_storage storage{};
    socklen_t size = sizeof storage;
    auto* peer = reinterpret_cast<sockaddr*>(&storage);
    const ForkLock lock;
    Descriptor socket(accept4(socket_.get(), peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    ready_ = static_cast<bool>(socket);
    if (!socket) {
        if (errno == EMFILE || errno == ENFILE) {
            turn_away();
        }
        return nullptr;
    }
    try {
        return std::make_unique<Stream>(Role::responder, std::move(socket), Address(peer),
                                        std::make_shared<ProtectionDomain>(), crc_, poller_);
    } catch (const std::exception&) {
        // The client sees its connection close, and the Poller reports any behind it.
        return nullptr;
    }
}

Descriptor TcpListener::take_inherited_socket() noexcept {
    spare_.reset();
    return std::move(socket_);
}

// A client that cannot get a descriptor would stay in the backlog and keep the Poller awake.
void TcpListener::turn_away() noexcept {
    spare_.reset();
    Descriptor(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC)).reset();
    reserve_spare();
}

void TcpListener::reserve_spare() noexcept {
    spare_ = Descriptor(fcntl(socket_.get(), F_DUPFD_CLOEXEC, 0));
}

}  // namespace xprtrdma::xprt::iwarp
