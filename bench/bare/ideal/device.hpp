#pragma once

// An RDMA adapter and an NFSv3 server that cost almost nothing, for bench/compare. This library is
// preloaded over libibverbs and librdmacm.
//
// Any address connects, each Send is answered as it is posted, and no payload moves. What a run
// costs is therefore the client's own work, which is what remains on a real adapter. It checks
// nothing that a client does; tests/adapters has the model that does.
//
//   IDEAL_WINDOWS=0            The device has no memory windows.
//   IDEAL_REGISTRATION_US=20   ibv_reg_mr spins for so long, which stands for ibv_dereg_mr too.

#include <infiniband/verbs.h>

#include <cstdint>

namespace ideal {

/// Set in the key of a memory window, which is the only kind that a reply may invalidate.
constexpr std::uint32_t window_bit = 1U << 31;
/// The most entries of any queue. A power of two.
constexpr std::uint32_t queue_capacity = 4096;

/// The context that librdmacm would have opened for itself.
ibv_context* connection_managers_context();

/// Fills in the operations that verbs.h calls through a context to use its queues.
void add_queue_operations(ibv_context_ops& operations);

}  // namespace ideal
