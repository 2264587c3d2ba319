#pragma once

// What the model's files offer one another. Those in the first group take the lock themselves,
// and the rest need it held.

#include "tests/adapters/model/state.hpp"

namespace adapter {

// ---- Verbs that are inline functions, and so are replaced in ibv_context::ops ----

ibv_mw* alloc_mw(ibv_pd* pd, ibv_mw_type type);
int dealloc_mw(ibv_mw* mw);
int post_send(ibv_qp* qp, ibv_send_wr* first, ibv_send_wr** bad);
int post_recv(ibv_qp* qp, ibv_recv_wr* first, ibv_recv_wr** bad);
int poll_cq(ibv_cq* cq, int room, ibv_wc* completions);

// ---- device.cpp ----

bool port_is_down(ibv_context* context);

// ---- events.cpp ----

/// Puts a descriptor in async_fd that also reports the model's events. False on failure.
bool open_events(ibv_context* context, Context& known);
void close_events(ibv_context* context, Context& known);
void raise_event(ibv_context* context, const ibv_async_event& event);
/// Drops the events of a queue pair that nobody has read, as the kernel does when it is destroyed.
void drop_events(ibv_qp* qp);

// ---- regions.cpp ----

/// The region that `key` names in this protection domain, or null.
Region* find_region(ibv_pd* pd, std::uint32_t key);

// ---- windows.cpp ----

/// The window that has, or once had, this key; or null.
Window* find_window(ibv_context* context, std::uint32_t key);
/// What the profile makes of this bind, if it is a correct one.
adapter_bind bind_outcome(const ibv_send_wr& request);
/// These two check a request and, if it breaks no rule, record its effect and return true.
bool bind_window(QueuePair& pair, const ibv_send_wr& request);
bool invalidate_window(QueuePair& pair, std::uint32_t key);

// ---- access.cpp ----

/// Whether the request's own memory is registered as this use of it needs.
bool check_local(QueuePair& pair, std::span<const ibv_sge> memory, unsigned use);
/// Whether the peer allows the request. If not, the peer gets its adapter's event.
bool check_remote(QueuePair& pair, const ibv_send_wr& request, std::uint64_t length);
/// Keeps a copy of a Send, for check_unread_sends() to compare it with.
void watch_send(QueuePair& pair, std::uint64_t serial, std::span<const ibv_sge> memory);
void check_unread_sends(QueuePair& pair);

// ---- queue_sizes.cpp ----

struct QueueLayout {
    /// What the driver grants.
    ibv_qp_cap cap{};
    std::size_t locked_bytes = 0;
};
/// Nothing if the driver refuses these sizes.
std::optional<QueueLayout> lay_out_queue_pair(const ibv_qp_cap& wanted);

struct CompletionLayout {
    int entries = 0;
    std::size_t locked_bytes = 0;
};
CompletionLayout lay_out_completion_queue(int wanted);

}  // namespace adapter
