#pragma once

// proto=tcp and fallback=tcp leave a server on libnfs's or libtirpc's own TCP. Both front ends come
// here to decide on that, and to make it known.

#include "base/fault.hpp"
#include "rpc/options/options.hpp"

namespace xprtrdma::rpc {

/// Whether fallback=tcp applies, now that opening has failed for this cause.
bool may_fall_back(const Options& options, const Fault& cause) noexcept;

/// The error to report when there is no fallback. It suggests fallback=tcp where that would help.
Error without_fallback(const Fault& cause) noexcept;

/// What asking for the transport of something on TCP fails with. `cause` is clear for proto=tcp.
Fault tcp_explanation(const Fault& cause) noexcept;

/// Logs, counts and publishes that a CLIENT or a context uses TCP for this host.
void note_tcp(const Options& options, const std::string& host, const Fault& cause) noexcept;

/// How often this process has fallen back.
std::uint64_t tcp_fallbacks() noexcept;

}  // namespace xprtrdma::rpc
