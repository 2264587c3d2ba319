#pragma once

#include "base/fault.hpp"
#include "rpc/binding/binding.hpp"

namespace xprtrdma::rpc {

/// Says in `text` why a reply has no results (RFC 5531 §9), and what to do. Its code is left at 0,
/// because the transport has not failed.
XPRTRDMA_SLOW_PATH void explain_rejection(const CallShape& call, Bytes reply, Fault& text) noexcept;

}  // namespace xprtrdma::rpc
