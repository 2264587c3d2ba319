#pragma once

#include "base/fault.hpp"
#include "xprt/verbs/objects.hpp"

// The words for what librdmacm and the drivers report. `peer` is an address as text.
namespace xprtrdma::xprt::verbs {

/// The address, or the route to it, could not be resolved.
[[gnu::cold]] void no_route(Fault& fault, int code, const char* peer) noexcept;

[[gnu::cold]] void not_connected(Fault& fault, int code, const char* peer,
                                 std::uint16_t port) noexcept;

/// The errno for a REJECTED, UNREACHABLE or CONNECT_ERROR event.
[[gnu::cold]] int connect_error(const rdma_cm_event& event) noexcept;

[[gnu::cold]] void window_refused(Fault& fault, const char* device, const char* reason) noexcept;

/// A work request failed, and not because an earlier failure flushed it.
[[gnu::cold]] void request_failed(Fault& fault, const ibv_wc& failed, const char* device,
                                  const char* peer) noexcept;

}  // namespace xprtrdma::xprt::verbs
