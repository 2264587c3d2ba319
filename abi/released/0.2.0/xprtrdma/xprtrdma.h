/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * ONC RPC over RDMA: the non-blocking interface. Whole RPC messages go in and whole replies come
 * out. The options are in xprtrdma(7).
 *
 * Errors. A function that returns int gives a negative errno on failure, and one that returns a
 * pointer gives NULL and sets errno. xprtrdma_last_error() then has the cause and the remedy.
 *
 * Threads. A transport from xprtrdma_open() belongs to one thread at a time and takes no lock.
 * xprtrdma_clone() makes one for each further thread. One from clnt_rdma_transport() may be used
 * by any thread. Functions that take no transport may be called from any thread.
 *
 * Fork. In a child process, a transport from xprtrdma_open() refuses with EPERM: close it, and open
 * another. The transport of a CLIENT or a libnfs context connects anew on first use. Its counters
 * start again, and registered memory stays registered. Neither disturbs the parent's connections.
 *
 * Cancellation. xprtrdma_open(), xprtrdma_clone() and xprtrdma_process() are cancellation points.
 * The other functions here are not, and callbacks run with cancellation disabled. Unfinished calls
 * outlive a cancelled thread: if they use its stack, cancel them or close the transport in a
 * cleanup handler.
 *
 * Buffers. Unless a function says otherwise, it has finished with its arguments when it returns.
 *
 * Structs begin with their size and may grow at the end. Zero the ones that you pass, then set
 * `size` to their sizeof. A program built against older headers keeps working: the fields that it
 * lacks count as 0. Setting a field that the library is too old to know fails with E2BIG.
 */
#ifndef XPRTRDMA_XPRTRDMA_H
#define XPRTRDMA_XPRTRDMA_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#define XPRTRDMA_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* This thread's last failure, in words; "" if none. Valid until this thread's next failure. */
XPRTRDMA_API const char* xprtrdma_last_error(void);

/* ---- Transports ---- */

struct xprtrdma_transport;

/*
 * Connects to "host", "host:port" or "[IPv6]:port", with or without "rdma://", waiting at most
 * connect_timeout for each address. `options` may be NULL. No rpcbind is asked.
 *
 * With the option bg it only looks up the name: xprtrdma_process() connects, and calls queue until
 * then. proto=tcp and fallback=tcp are refused with EINVAL, since this interface has no TCP.
 */
XPRTRDMA_API struct xprtrdma_transport* xprtrdma_open(const char* host, const char* options);

/*
 * Another transport to the same server, with the same options, for another thread. It has its own
 * connections and XIDs, and shares registered memory. They may be closed in any order. It connects
 * as xprtrdma_open() does, and has no callback program and no watcher of connections.
 *
 * Any thread may call this while `transport` is in use, so let each thread make its own. Memory is
 * registered and deregistered through any of them, for all of them. A CLIENT's transport can be
 * cloned too. EOPNOTSUPP: the transport is libnfs's.
 */
XPRTRDMA_API struct xprtrdma_transport* xprtrdma_clone(struct xprtrdma_transport* transport);

/*
 * Ends every unfinished call with ECANCELED, through its callback, and frees the transport. All
 * memory is the caller's again, except that what is registered stays so while a clone is open. NULL
 * is ignored. It does nothing but set errno and the last error in one of the transport's callbacks
 * (EDEADLK), or for the transport of a CLIENT or a libnfs context (EINVAL).
 */
XPRTRDMA_API void xprtrdma_close(struct xprtrdma_transport* transport);

/*
 * A descriptor that is readable while xprtrdma_process() has work, timers included. It stays the
 * transport's and never changes, except that a child process must ask for its own. Wait on it
 * level-triggered; do not read or close it.
 */
XPRTRDMA_API int xprtrdma_fd(const struct xprtrdma_transport* transport);

/*
 * Does the work that is ready and runs callbacks. If that ends no call, waits up to `timeout_ms`
 * (0: not at all, -1: without limit) for an event or a signal. Returns how many calls ended, which
 * can be 0 before the time is up. Not from a callback.
 */
XPRTRDMA_API int xprtrdma_process(struct xprtrdma_transport* transport, int timeout_ms);

/* ---- Calls ---- */

/* How a call ended. The struct and all that it points to are valid only inside the callback. */
struct xprtrdma_reply {
    size_t size;
    uint32_t xid;
    /*
     * 0 if the server replied, else an errno: ETIMEDOUT, ECANCELED, ECONNRESET (the connection was
     * lost and the call is not one to resend), ENOMEM (it cannot be pinned), EMSGSIZE (the server
     * could not use the chunks), EINVAL or EOPNOTSUPP (its dma-buf cannot be lent), EIO or EPROTO.
     */
    int error;
    /* The cause and the remedy, after an error or a reply whose `results` is 0. Otherwise "". */
    const char* error_text;
    /* With an error: 0 if the call was never sent, 1 if the server may have run it. */
    int may_have_run;
    /* The RPC reply, from its XID on. A placed item's bytes and XDR pad are left out. */
    const void* message;
    size_t length;
    /* Where in `message` the procedure's results begin; 0 if the server rejected the call. */
    size_t results;
    /* How many bytes are in the call's destination, and where in `message` they belong. */
    size_t placed;
    size_t position;
};

/*
 * Another submit or an xprtrdma_process() follows at once: post them together. A submit that fails
 * posts the calls before it.
 */
#define XPRTRDMA_MORE 1U
/* Fail with ECONNRESET rather than send the call a second time. */
#define XPRTRDMA_NO_RESEND 2U

struct xprtrdma_call {
    size_t size;
    /* A whole RPC call message, from its XID on, with XDR pads and with no record mark. */
    const struct iovec* message;
    size_t message_count;
    /*
     * Optional: where the reply's eligible item, such as a READ's data, is to go. It is ignored if
     * the reply can have none. Bytes beyond `placed`, or all of them after an error, are undefined.
     */
    const struct iovec* destination;
    size_t destination_count;
    /* The total deadline. 0: none, so that hard or soft decides. */
    unsigned timeout_ms;
    unsigned flags;
    /* Runs exactly once, when the server can no longer touch the call's memory. */
    void (*done)(void* context, const struct xprtrdma_reply* reply);
    void* context;
};

/* An XID for a new call. They start at a random value. */
XPRTRDMA_API uint32_t xprtrdma_next_xid(struct xprtrdma_transport* transport);

/*
 * Starts a call without blocking; callbacks may submit too. The struct and its two arrays are
 * copied. The memory that the arrays describe is the library's until `done` runs, which is never
 * inside this function, and not at all if it fails.
 * -EAGAIN: maxqueue calls are unfinished. -EEXIST: one of them has this XID. -EROFS: it would
 * change the export, and the options say ro.
 */
XPRTRDMA_API int xprtrdma_submit(struct xprtrdma_transport* transport,
                                 const struct xprtrdma_call* call);

/*
 * Ends a call now: `done` runs with ECANCELED before this returns, and the memory is the caller's.
 * If the server holds a key to that memory, the connection is dropped, and its other calls are
 * resent or fail as after any loss. -ENOENT: no unfinished call has this XID.
 */
XPRTRDMA_API int xprtrdma_cancel(struct xprtrdma_transport* transport, uint32_t xid);

/* ---- Registered memory ---- */

/*
 * Payloads inside this writable memory are then used in place, whatever their size. It must stay
 * mapped until it is deregistered, or the transport and its clones are closed. This gives the
 * server no access: each call lends only its own payload. With strategy=prereg, however, the server
 * can read and write all of it at any time. Ranges must not overlap. It stays registered across
 * reconnects. -EFAULT: the processor cannot read and write all of it, as with a GPU's pointer; for
 * that, use xprtrdma_register_dmabuf().
 *
 * strategy=bounce, which auto takes on a device without memory windows, still copies payloads of up
 * to bounce_copy bytes, and pins longer ones for their calls.
 *
 * Soft-RoCE cannot lend part of a range safely. There, strategy=auto treats such a payload as
 * unregistered, and strategy=frwr opens the whole range to the server during the call.
 */
XPRTRDMA_API int xprtrdma_register(struct xprtrdma_transport* transport, void* memory,
                                   size_t length);

/*
 * Registers `length` bytes of a dma-buf, such as a GPU's memory, from `offset` on. Calls name that
 * memory by `address`, which the processor never touches and which need not be mapped; it must be
 * as far into a page as `offset` is. `fd` is duplicated. xprtrdma_deregister() ends it.
 *
 * It can hold a call's eligible item and a call's destination, which then travel in chunks whatever
 * their size. Whatever would need a copy fails: with EINVAL for any other part of a call, for a
 * reply that has no eligible item, and under krb5i and krb5p. With a CLIENT, name the destination
 * by clnt_rdma_set_destination(), and point the result's data pointer at it. The item must be
 * opaque, since xdr_string() itself reads and writes a string.
 *
 * The library does not synchronise with the GPU. Before a call, wait for the GPU's work on that
 * memory. Start the work that reads a result only after the call has ended.
 *
 * Except with strategy=prereg, each call registers its payload, and the kernel then maps the whole
 * dma-buf. So export no more than the calls need.
 *
 * -EOPNOTSUPP: the device or the provider takes no dma-buf, the GPU's driver will not let this
 * device reach it, or the transport is libnfs's.
 */
XPRTRDMA_API int xprtrdma_register_dmabuf(struct xprtrdma_transport* transport, void* address,
                                          size_t length, int fd, uint64_t offset);

/*
 * Copies `length` bytes from the host's memory at `from` to the dma-buf at `to`, as cuMemcpyHtoD()
 * does. Returns 0 once they are there; anything else fails the call with EIO. It runs as a callback
 * just before the call ends, on any thread that is processing the transport or one of its clones.
 */
typedef int (*xprtrdma_copy_fn)(void* context, void* to, const void* from, size_t length);

/*
 * A server may send a result inside its reply although it was offered the dma-buf, as FreeBSD's
 * does for a READ of less than 1 KiB. `copy` then delivers those bytes, and the call ends as if the
 * server had placed them. Without it, such a call fails with EPROTO.
 *
 * `address` is what was registered. The function serves the clones too, until that is deregistered.
 * -ENOENT: no registered dma-buf starts there.
 */
XPRTRDMA_API int xprtrdma_set_dmabuf_copy(struct xprtrdma_transport* transport, void* address,
                                          xprtrdma_copy_fn copy, void* context);

/*
 * `memory` is what was registered. -EBUSY: a call is using the registration, here or on a clone. A
 * call that was submitted before the memory was registered may be doing without it.
 */
XPRTRDMA_API int xprtrdma_deregister(struct xprtrdma_transport* transport, void* memory);

/* ---- Other RPC programs ---- */

/* The arguments hold an eligible opaque<>, whose length word is at `argument_item`. */
#define XPRTRDMA_ARGUMENT_ITEM 1U
/* The results hold an eligible opaque<>, whose length word is at `result_item`. */
#define XPRTRDMA_RESULT_ITEM 2U
/* The results begin with a status word, and hold the item only if that is 0. */
#define XPRTRDMA_STATUS_FIRST 4U

/* Sizes and offsets are in bytes of XDR, from the start of the arguments or of the results. */
struct xprtrdma_procedure {
    size_t size;
    uint32_t number;
    uint32_t flags;
    /* The longest results, without the eligible item's bytes. */
    uint32_t max_results;
    /* The longest eligible result. A call's destination, if shorter, is the limit for that call. */
    uint32_t max_result_item;
    uint32_t argument_item;
    uint32_t result_item;
};

/*
 * Gives a program's binding (RFC 8166 section 6) to every client and server of this process; both
 * ends need the same one. Its listed procedures are resent after a lost connection. NFS versions 3
 * and 4 are declared already. -EEXIST: this version is declared.
 */
XPRTRDMA_API int xprtrdma_declare(uint32_t program, uint32_t version,
                                  const struct xprtrdma_procedure* procedures, size_t count);

/* ---- Calls from the server (RFC 8167) ---- */

/*
 * Gets a whole RPC call and writes a whole RPC reply of at most `room` bytes. Returns the reply's
 * length, or 0 to answer SYSTEM_ERR. It runs inside xprtrdma_process() or a clnt_call(), and may
 * submit calls. Both buffers are valid only until it returns.
 */
typedef size_t (*xprtrdma_callback_fn)(void* context, const void* call, size_t length, void* reply,
                                       size_t room);

/*
 * Serves a callback program on the transport's connections, until it is closed. Register it before
 * telling the server that it may call. -EEXIST: this version is served already.
 */
XPRTRDMA_API int xprtrdma_serve_callbacks(struct xprtrdma_transport* transport, uint32_t program,
                                          uint32_t version, xprtrdma_callback_fn serve,
                                          void* context);

/* ---- Connections that come and go ---- */

/*
 * `connection` counts from 0, and `up` is 1 or 0. It runs inside xprtrdma_process(), a clnt_call()
 * or libnfs, and may submit and cancel calls. When a connection has come up, the first call that it
 * submits is the first that this connection carries, as NFSv4.1's BIND_CONN_TO_SESSION must be.
 * Only a call that has to wait for memory, or is resent, may take another.
 */
typedef void (*xprtrdma_connection_fn)(void* context, int connection, int up);

/*
 * Reports every later change, except for the closing of the transport. xprtrdma_get_status() tells
 * which connections are up already; with the option bg none is. It replaces the function before it,
 * and NULL ends the reports.
 */
XPRTRDMA_API int xprtrdma_watch_connections(struct xprtrdma_transport* transport,
                                            xprtrdma_connection_fn changed, void* context);

/* ---- Seeing what happens ---- */

/* Instead of a connection's index: the whole transport. */
#define XPRTRDMA_ALL (-1)

struct xprtrdma_status {
    size_t size;
    /* Static strings: "verbs" or "iwarp"; "frwr", "fmr", "prereg" or "bounce". */
    const char* provider;
    const char* strategy;
    /* How many connections the transport keeps, and how many of those asked about are up. */
    uint32_t connections;
    uint32_t connected;
    uint32_t credits;
    uint32_t in_flight;
    /* Calls that wait for a credit, a connection or memory, on the whole transport. */
    uint32_t queued;
    /*
     * The largest payload to use now. Unless the option maxpayload is given, it rises from 1 MiB
     * once an NFS server has shown that it can carry more, while locked memory has room.
     */
    uint32_t max_payload;
    /* With XPRTRDMA_ALL, the next four describe the first connection that is up. */
    uint32_t call_threshold;
    uint32_t reply_threshold;
    char device[64];
    char server[96];
    /* The latest failure of a call or a connection on this transport, or "". */
    char last_error[512];
};

/* Fills in `status`, whose `size` the caller has set. `connection` counts from 0. */
XPRTRDMA_API int xprtrdma_get_status(struct xprtrdma_transport* transport, int connection,
                                     struct xprtrdma_status* status);

/* The static name of each counter in turn, then NULL. */
XPRTRDMA_API const char* xprtrdma_counter_name(size_t index);

/* Reads a counter. A connection's counters go on across reconnects. -ENOENT: no such name. */
XPRTRDMA_API int xprtrdma_get_counter(struct xprtrdma_transport* transport, int connection,
                                      const char* name, uint64_t* value);

/* Writes the kernel's "xprt: rdma" line of /proc/self/mountstats. Returns as snprintf does. */
XPRTRDMA_API int xprtrdma_format_mountstats(struct xprtrdma_transport* transport, int connection,
                                            char* line, size_t room);

/* How many CLIENTs and libnfs contexts of this process have gone to TCP by fallback=tcp. */
XPRTRDMA_API uint64_t xprtrdma_tcp_fallbacks(void);

#define XPRTRDMA_LOG_ERROR 1
#define XPRTRDMA_LOG_WARNING 2
#define XPRTRDMA_LOG_INFO 3
#define XPRTRDMA_LOG_DEBUG 4

/*
 * Sends the whole process's messages up to `level` to `log`, or to nobody if that is NULL. It is
 * called from the thread that has the message, one at a time. It must not call this library, except
 * for this function; those that take a transport refuse with EDEADLK. `text` is one line with its
 * control characters escaped, and is valid until it returns.
 */
XPRTRDMA_API void xprtrdma_set_log(int level,
                                   void (*log)(void* context, int level, const char* text),
                                   void* context);

/* The struct and its strings are valid only inside the callback. */
struct xprtrdma_device {
    size_t size;
    const char* name;
    const char* provider;
    /* "InfiniBand", "RoCE", "iWARP" or "other". */
    const char* link;
    /* Whether a port is up, and which strategies can run. Where fmr can, so can all but frwr. */
    int active;
    int fmr;
    int frwr;
    /* Why one of those is 0, or "". */
    const char* note;
};

/* Calls `found` for each device of each provider, and returns how many there are. */
XPRTRDMA_API int xprtrdma_list_devices(void (*found)(void* context,
                                                     const struct xprtrdma_device* device),
                                       void* context);

#ifdef __cplusplus
}
#endif

#endif
