#pragma once

#include <memory>
#include <vector>

#include "base/poller.hpp"
#include "xprt/queue_pair.hpp"

/// iWARP in software: RDMAP (RFC 5040) on DDP (RFC 5041) on MPA (RFC 5044, RFC 6581) on a
/// non-blocking TCP socket. It has no thread, so the peer's Reads and Writes advance only in poll.
///
/// A Stream is the queue pair and does the I/O. Its Handshake opens the connection; then its
/// Transmitter turns work requests into bytes, and its Receiver turns bytes into placed data.
/// Those two touch no socket, and reach memory only through the keys of the ProtectionDomain.
namespace xprtrdma::xprt::iwarp {

std::unique_ptr<Provider> open(const ProviderSettings& settings, Poller& poller);

std::vector<DeviceInfo> devices();

}  // namespace xprtrdma::xprt::iwarp
