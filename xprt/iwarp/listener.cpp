#include "xprt/iwarp/listener.hpp"

#include <fcntl.h>

#include <cerrno>

#include "xprt/iwarp/stream.hpp"

namespace xprtrdma::xprt::iwarp {

TcpListener::TcpListener(const Address& address, const ProviderSettings& settings, Poller& poller)
    : crc_(settings.crc),
      poller_(poller),
      socket_(open_listening_socket(address, settings.tos)),
      watch_(poller, socket_.get()) {
    reserve_spare();
}

Address TcpListener::address() const noexcept {
    return bound_address(socket_);
}

[[gnu::hot]] std::unique_ptr<QueuePair> TcpListener::next() noexcept {
    if (!watch_.take() && !ready_) [[likely]] {
        return nullptr;
    }
    sockaddr_storage storage{};
    socklen_t size = sizeof storage;
    auto* peer = reinterpret_cast<sockaddr*>(&storage);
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
