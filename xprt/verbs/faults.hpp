#pragma once

#include "base/fault.hpp"
#include "xprt/verbs/objects.hpp"

// The words for what librdmacm and the drivers report. `peer` is an address as text.
namespace xprtrdma::xprt::verbs {

/// The address, or the route to it, could not be resolved.
void no_route(Fault& fault, int code, const char* peer) noexcept;

void not_connected(Fault& fault, int code, const char* peer, std::uint16_t port) noexcept;

/// The errno for a REJECTED, UNREACHABLE or CONNECT_ERROR event.
int connect_error(const rdma_cm_event& event) noexcept;

void window_refused(Fault& fault, const char* device, const char* reason) noexcept;

/// A work request failed, and not because an earlier failure flushed it.
void request_failed(Fault& fault, const ibv_wc& failed, const char* device,
                    const char* peer) noexcept;
/// Whether a failed completion says that the device refused a bind or an invalidate.
bool is_window_failure(const ibv_wc& failed) noexcept;

}  // namespace xprtrdma::xprt::verbs
