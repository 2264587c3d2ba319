/*
 * What a test may ask of the adapter model, which is libadapter_model.so. Link it, or find these
 * with dlsym. Everything here concerns the calling process alone, and any thread may call it.
 */
#ifndef XPRTRDMA_TESTS_ADAPTERS_MODEL_CONTROL_H
#define XPRTRDMA_TESTS_ADAPTERS_MODEL_CONTROL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ADAPTER_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The adapter ---- */

/* What becomes of a correct request to bind a memory window. */
enum adapter_bind {
    ADAPTER_BIND_WORKS,
    /* ibv_post_send returns EINVAL. */
    ADAPTER_BIND_REFUSED,
    /* It completes with IBV_WC_MW_BIND_ERR. */
    ADAPTER_BIND_FAILS,
    /* It is flushed, as if the link had failed. */
    ADAPTER_BIND_FLUSHED,
    /* The connection manager reports a disconnection, and nothing completes. */
    ADAPTER_BIND_DISCONNECTS,
    /* Neither it nor any later request of its queue pair is heard of again. */
    ADAPTER_BIND_SILENT
};

/* What becomes of a Send with Invalidate. */
enum adapter_send_with_invalidate {
    ADAPTER_SEND_WITH_INVALIDATE_WORKS,
    /* ibv_post_send returns EINVAL. */
    ADAPTER_SEND_WITH_INVALIDATE_REFUSED,
    /* The driver takes it, and gives the adapter an invalid opcode. */
    ADAPTER_SEND_WITH_INVALIDATE_GARBLED
};

/* How an adapter and its driver behave. profiles.cpp has one for each adapter. */
struct adapter_profile {
    const char* name;
    uint32_t vendor_id;
    /* The IBV_DEVICE_MEM_WINDOW bits of device_cap_flags. */
    unsigned window_flags;
    /* ibv_create_qp refuses IBV_QPT_RC with EOPNOTSUPP, as providers/efa/verbs.c does. */
    bool lacks_reliable_connections;
    /* Whether ibv_alloc_mw succeeds. */
    bool allocates_windows;
    enum adapter_bind bind;
    /* This many binds of each window work before `bind` applies. */
    unsigned good_binds;
    /* Whether ibv_post_send takes IBV_WR_LOCAL_INV. */
    bool local_invalidate;
    enum adapter_send_with_invalidate send_with_invalidate;
    /* How many RDMA Reads a send queue holds, whatever its size; 0 if there is no such limit. */
    unsigned max_reads;
    /* ibv_create_qp refuses a larger max_inline_data. */
    uint32_t max_inline;
    /* It does so without setting errno. */
    bool leaves_errno;
    /* IBV_SEND_INLINE has no effect: the adapter reads the memory later, through its lkey. */
    bool ignores_inline;
    /* Posting to a queue pair that was moved to the error state is refused, not flushed. */
    bool refuses_after_error;
    /* ibv_post_send and ibv_post_recv return a negative errno. */
    bool negative_errors;
    /* After rdma_disconnect, a working queue pair cannot be moved to the error state. */
    bool closes_gracefully;
    /* Whether a port that goes down or comes up raises an event. */
    bool port_events;
    /* The ibv_event_type for a peer's RDMA Write that is not allowed, and for any other request. */
    int bad_write_event;
    int bad_access_event;
    /* Queues have mlx5's sizes, and count against RLIMIT_MEMLOCK. */
    bool mlx5_queues;
    /* Whether ibv_reg_dmabuf_mr exists. The descriptor must be a memfd. */
    bool dmabuf;
    /* If not 0, the errno with which a dma-buf's exporter refuses this adapter. */
    int dmabuf_attach_error;
    /* Whether it takes IBV_ACCESS_MW_BIND, and if so, what becomes of a bind over that region. */
    bool dmabuf_bind_access;
    enum adapter_bind dmabuf_bind;
};

/*
 * The profile in force, which is at first the one that XPRTRDMA_TEST_ADAPTER names. A test may
 * change any field while no other thread is using a device.
 */
ADAPTER_API struct adapter_profile* adapter_profile_in_force(void);

/*
 * Starts afresh as the named adapter, or with NULL as the environment's: counts and violations go
 * to 0, ports come up, and nothing is armed or tolerated. Live objects stay, with `queue_bytes`.
 */
ADAPTER_API void adapter_reset(const char* name);

/* ---- What has happened ---- */

/* How many completion vectors every adapter has. */
#define ADAPTER_VECTORS 4

struct adapter_counts {
    /* Regions that were made, and of those, the two kinds. */
    uint64_t registrations;
    uint64_t relaxed_registrations;
    uint64_t dmabuf_registrations;
    uint64_t deregistrations;
    uint64_t window_allocations;
    /* Calls of ibv_post_send and ibv_post_recv, and how many of either returned an error. */
    uint64_t send_posts;
    uint64_t receive_posts;
    uint64_t refused_posts;
    /* Work requests that the driver took. `sends` counts both kinds of Send. */
    uint64_t sends;
    uint64_t sends_with_invalidate;
    uint64_t binds;
    uint64_t local_invalidations;
    /* Calls of rdma_connect. */
    uint64_t connects;
    /* Queues that could not be locked, and the locked memory of those that exist now. */
    uint64_t refused_queues;
    uint64_t queue_bytes;
    /* The ACK timeout that a queue pair was last given. */
    uint64_t ack_timeout;
    /* The RNR retries that the last rdma_connect asked of the peer. */
    uint64_t rnr_retries;
    /* The completion queues that were made on each vector. */
    uint64_t queues_on_vector[ADAPTER_VECTORS];
};

ADAPTER_API struct adapter_counts adapter_get_counts(void);

/* What work requests have used a region for. */
#define ADAPTER_USE_MESSAGE 1U /* a Send or a receive */
#define ADAPTER_USE_READ_SINK 2U
#define ADAPTER_USE_WRITE_SOURCE 4U
#define ADAPTER_USE_WINDOW 8U

struct adapter_region {
    /* As work requests name it. */
    uint64_t address;
    size_t length;
    /* The IBV_ACCESS bits that were asked for. */
    unsigned access;
    unsigned uses;
    bool dmabuf;
    /* Its struct ibv_pd. */
    const void* domain;
};

/* Describes up to `room` of the regions that exist now, and returns how many exist. */
ADAPTER_API size_t adapter_get_regions(struct adapter_region* regions, size_t room);

/* How often the rule with this name in rules.hpp has been broken; with NULL, any rule. */
ADAPTER_API uint64_t adapter_violations(const char* rule);

/* From now on, a broken rule is only counted, and never ends the process. */
ADAPTER_API void adapter_tolerate_violations(void);

/* ---- Events ---- */

/* The next `count` connections that a server accepts are reported as rejected for this reason. */
ADAPTER_API void adapter_reject_connections(int reason, unsigned count);

/*
 * Takes a device's port down or brings it up, with an event if the adapter raises one. While it is
 * down, no address resolves to it, and what its queue pairs post is lost with no completion.
 */
ADAPTER_API void adapter_set_port(const char* device, bool up);

/* Raises this ibv_event_type on every connected queue pair, and moves each to the error state. */
ADAPTER_API void adapter_fail_queue_pairs(int event);

#ifdef __cplusplus
}
#endif

#endif
