#pragma once

#include "base/fault.hpp"
#include "xprt/verbs/objects.hpp"

// The words for what librdmacm and the drivers report. `peer` is an address as text.
namespace xprtrdma::xprt::verbs {

/// Whether an errno says that the process lacks memory or descriptors. rdma-core reports that as a
/// missing device or a lack of permission, but leaves the real cause in errno.
bool is_shortage(int code) noexcept;
/// For such an errno. `what` follows "cannot".
Error shortage(int code, const char* what) noexcept;

/// What to do when rdma-core lists no device.
const char* no_device_remedy();

/// The address, or the route to it, could not be resolved.
void no_route(Fault& fault, int code, const char* peer) noexcept;

void not_connected(Fault& fault, int code, const char* peer, std::uint16_t port) noexcept;

/// The status of a REJECTED event when the peer still knew our queue pair's number.
constexpr int stale_connection_reject = 10;
/// `status` is a REJECTED event's.
void connection_rejected(Fault& fault, int status, const char* peer, std::uint16_t port) noexcept;

/// The errno for an UNREACHABLE or CONNECT_ERROR event.
int connect_error(const rdma_cm_event& event) noexcept;

void window_refused(Fault& fault, const char* device, const char* reason) noexcept;

/// A work request failed, and not because an earlier failure flushed it.
void request_failed(Fault& fault, const ibv_wc& failed, const char* device,
                    const char* peer) noexcept;
/// Whether a failed completion says that the device refused a bind or an invalidate.
bool is_window_failure(const ibv_wc& failed) noexcept;

/// Whether an asynchronous event says that `qp`, or its completion queue, has failed.
bool is_failure_of(const ibv_async_event& event, const ibv_qp* qp) noexcept;
void queue_failed(Fault& fault, ibv_event_type event, const char* device,
                  const char* peer) noexcept;

}  // namespace xprtrdma::xprt::verbs
