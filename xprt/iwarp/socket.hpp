#pragma once

#include <sys/uio.h>

#include "base/descriptor.hpp"
#include "xprt/queue_pair.hpp"

// TCP sockets that never block and raise no signal.
namespace xprtrdma::xprt::iwarp {

/// Bound to the route's source, and not yet connected. Throws Error.
Descriptor open_socket(const Route& route, std::uint8_t tos);
/// Accepted sockets inherit its options. Throws Error.
Descriptor open_listening_socket(const Address& address, std::uint8_t tos);

Address bound_address(const Descriptor& socket) noexcept;

struct Transfer {
    std::size_t count = 0;
    /// An errno; ECONNRESET also stands for the end of the stream. Having to wait is no error.
    int error = 0;
};

/// What is written next starts a new TCP segment if `boundary` is set.
Transfer write_some(const Descriptor& socket, std::span<iovec> parts, bool boundary) noexcept;
Transfer read_some(const Descriptor& socket, std::span<iovec> parts) noexcept;

// Closing a socket ends its connection only if no other process has a copy, as a child of vfork(),
// _Fork() or clone() has. These two end it for every holder.

/// What has been written is still delivered.
void hang_up(const Descriptor& socket) noexcept;
/// If the peer has yet to acknowledge something, resets the connection. Otherwise the kernel would
/// go on delivering old calls, perhaps after their resends and what followed.
void abandon_backlog(const Descriptor& socket) noexcept;

}  // namespace xprtrdma::xprt::iwarp
