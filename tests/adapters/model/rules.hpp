#pragma once

// The rules that adapters have and the software devices lack. providers/ and libibverbs/ are in
// rdma-core, and hw/ and core/ are in Linux's drivers/infiniband.

namespace adapter {

struct Rule {
    enum class Breach {
        /// The caller gets the error or the event that hardware gives, and may recover.
        answered,
        /// Hardware would say nothing, or a retry would hide the fault. The process ends.
        fatal,
    };

    const char* name;
    Breach breach;
    const char* source;
    const char* text;
};

/// The exit status after a fatal breach.
constexpr int broken_rule_status = 70;

/// Counts the breach. If it is fatal and not tolerated, prints the rule and ends the process.
void violate(const Rule& rule);

namespace rules {

using enum Rule::Breach;

// ---- Queues ----

constexpr Rule inline_limit{
    "inline-limit", answered, "providers/irdma/uverbs.c",
    "more inline data than the adapter or the queue pair takes is refused, not clamped"};

constexpr Rule locked_queues{"locked-queues", answered, "providers/mlx5/verbs.c",
                             "queues count against the locked-memory limit"};

constexpr Rule queue_full{
    "queue-full", answered, "providers/mlx5/qp.c",
    "a request keeps its slot until its own completion, or a later one, has been polled"};

constexpr Rule completion_overrun{
    "completion-overrun", fatal, "hw/mlx5/cq.c",
    "a completion queue must hold every outstanding request, since an error completes them all"};

constexpr Rule event_acknowledged{
    "event-acknowledged", fatal, "libibverbs/cmd.c",
    "destroying a queue pair waits for ever unless its asynchronous events are acknowledged"};

constexpr Rule abort_first{
    "abort-first", answered, "hw/cxgb4/qp.c",
    "a queue pair that is closing cannot be aborted, and destroying it waits for the peer"};

// ---- Work requests ----

constexpr Rule opcode{"opcode", answered, "providers/mana/wr.c",
                      "a chain is posted up to the first opcode that the driver lacks"};

constexpr Rule garbled_opcode{"garbled-opcode", fatal, "providers/bnxt_re/main.h",
                              "the driver gives a Send with Invalidate an invalid opcode"};

constexpr Rule read_queue_full{"read-queue-full", answered, "providers/mana/qp.c",
                               "RDMA Reads have a queue of their own, of a fixed size"};

constexpr Rule error_state{"error-state", answered, "providers/mana/wr.c",
                           "nothing can be posted to a queue pair in the error state"};

constexpr Rule local_key{
    "local-key", fatal, "providers/mana/wr.c",
    "memory that is not copied at the post must lie in the region that its lkey names"};

constexpr Rule send_in_flight{
    "send-in-flight", fatal, "providers/mana/wr.c",
    "a Send that was not copied at the post must stay as it is until it is known to be done"};

constexpr Rule read_sink{"read-sink", fatal, "core/rw.c",
                         "on iWARP, the sink of an RDMA Read needs remote write access"};

constexpr Rule remote_access{
    "remote-access", answered, "hw/cxgb4/ev.c",
    "a peer may use only a live key, within the exact bounds and rights of its window or region"};

// ---- Memory windows ----

constexpr Rule window_advertised{
    "window-advertised", fatal, "providers/irdma/uverbs.c",
    "a type 2 window may be bound only if the device's capability flags offer that type"};

constexpr Rule bind_free_window{"bind-free-window", fatal, "providers/mlx5/qp.c",
                                "a type 2 window must be invalidated before it is bound again"};

constexpr Rule bind_within_region{
    "bind-within-region", answered, "providers/mlx5/qp.c",
    "a window must lie in a region of its own protection domain that allows the binding"};

constexpr Rule invalidate_window{"invalidate-window", answered, "providers/mlx5/qp.c",
                                 "only the key of a window can be invalidated"};

constexpr Rule invalidate_own_window{
    "invalidate-own-window", fatal, "providers/mlx5/qp.c",
    "a window is invalidated once, by its current key, on the queue pair that bound it"};

// ---- dma-buf ----

constexpr Rule dmabuf_arguments{
    "dmabuf-arguments", answered, "core/uverbs_std_types_mr.c",
    "a dma-buf region's address and offset must agree within a page, and it allows no binding"};

}  // namespace rules
}  // namespace adapter
