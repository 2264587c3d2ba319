#include "tests/libnfs/stand_in.hpp"

#include <arpa/inet.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <cstring>

/// It is its own rpc_context too.
struct nfs_context {
    int fd;
#ifdef HIDDEN_PORT
    static inline int port;
#else
    int port;
#endif
    int reconnects;
    int retries_left;
    std::uint32_t next_xid;
    /// Whether it uses libnfs 8.1's own RDMA transport, which has no socket.
    bool own_rdma;
    std::size_t readmax;
    std::size_t writemax;
    sockaddr_in server;
};

extern "C" {

nfs_context* nfs_get_rpc_context(nfs_context* nfs) {
    return nfs;
}
int nfs_get_fd(nfs_context* nfs) {
    return nfs->fd;
}
int nfs_get_timeout(nfs_context* /*nfs*/) {
    return -1;
}
void nfs_set_nfsport(nfs_context* nfs, int port) {
    nfs->port = port;
}
void nfs_set_autoreconnect(nfs_context* nfs, int count) {
    nfs->reconnects = count;
}
void* nfs_parse_url_dir(nfs_context* nfs, const char* url) {
    if (const char* const port = std::strstr(url, "nfsport=")) {
        nfs->port = std::atoi(std::strchr(port, '=') + 1);
    }
    if (const char* const count = std::strstr(url, "autoreconnect=")) {
        nfs->retries_left = nfs->reconnects = std::atoi(std::strchr(count, '=') + 1);
    }
    if (const char* const protocol = std::strstr(url, "proto=")) {
        nfs->own_rdma = std::strncmp(protocol, "proto=rdma", 10) == 0;
    }
    return nfs;
}
void nfs_destroy_url(void* /*url*/) {}
std::size_t nfs_get_readmax(nfs_context* nfs) {
    return nfs->readmax;
}
void nfs_set_readmax(nfs_context* nfs, std::size_t size) {
    nfs->readmax = size;
}
std::size_t nfs_get_writemax(nfs_context* nfs) {
    return nfs->writemax;
}
void nfs_set_writemax(nfs_context* nfs, std::size_t size) {
    nfs->writemax = size;
}

#ifdef LIBNFS8
void rpc_set_next_xid(nfs_context* nfs, std::uint32_t xid) {
    nfs->next_xid = xid;
}
int nfs_set_transport(nfs_context* nfs, int transport) {
    nfs->own_rdma = transport != 0;
    return 0;
}

using Callback = void(nfs_context*, int status, void* result, void* context);

struct Task {
    nfs_context* nfs;
    Callback* callback;
    void* context;
    std::uint32_t xid;
    char stream;
};

std::uint32_t libnfs_zdr_callmsg(nfs_context* /*nfs*/, void* /*stream*/, void* /*message*/) {
    return 1;
}
void libnfs_zdr_destroy(void* /*stream*/) {}

// The arguments are only the XID.
#define TASK(name)                                                                        \
    Task* name(nfs_context* nfs, Callback* callback, const iovec*, int, void* arguments,  \
               void* context) {                                                           \
        auto* const task =                                                                \
            new Task{nfs, callback, context, *static_cast<std::uint32_t*>(arguments), 0}; \
        libnfs_zdr_callmsg(nfs, &task->stream, &task->xid);                               \
        return task;                                                                      \
    }
TASK(rpc_nfs4_readv_task)
TASK(rpc_nfs4_writev_task)
#else
// More parameters than any hook passes on, and a result in another register.
#define CHANGED(name)                                                             \
    double name(long a, long b, long c, long d, long e, long f, long g, long h) { \
        return static_cast<double>(a + b + c + d + e + f + g + h);                \
    }
CHANGED(libnfs_zdr_callmsg)
CHANGED(libnfs_zdr_destroy)
CHANGED(rpc_nfs3_read_async)
CHANGED(rpc_nfs3_readv_task)
CHANGED(rpc_nfs4_compound_async)
#endif
}

namespace {

nfs_context* create_context() {
    auto* const nfs = static_cast<nfs_context*>(std::calloc(1, sizeof(nfs_context)));
    nfs->fd = nfs->reconnects = -1;
    nfs->readmax = nfs->writemax = 1 << 20;
    return nfs;
}

void destroy_context(nfs_context* nfs) {
    if (nfs->fd >= 0) {
        close(nfs->fd);
    }
    std::free(nfs);
}

int connect_context(nfs_context* nfs) {
    if (nfs->own_rdma) {
        return 0;
    }
    const int fresh = socket(AF_INET, SOCK_STREAM, 0);
    if (nfs->fd < 0) {
        nfs->fd = fresh;
    } else {
        dup2(fresh, nfs->fd);
        close(fresh);
    }
    nfs->server = {
        AF_INET, htons(static_cast<std::uint16_t>(nfs->port)), {htonl(INADDR_LOOPBACK)}, {}};
    int error = 0;
    socklen_t size = sizeof error;
    if (connect(nfs->fd, reinterpret_cast<sockaddr*>(&nfs->server), sizeof nfs->server) != 0 ||
        getsockopt(nfs->fd, SOL_SOCKET, SO_ERROR, &error, &size) != 0) {
        return -1;
    }
    return error;
}

ssize_t write_bytes(nfs_context* nfs, const void* bytes, std::size_t length) {
    iovec part{const_cast<void*>(bytes), length};
#ifdef WITH_SENDMSG
    if (length % 2 == 0) {
        msghdr message{};
        message.msg_iov = &part;
        message.msg_iovlen = 1;
        return sendmsg(nfs->fd, &message, 0);
    }
#endif
    return writev(nfs->fd, &part, 1);
}

ssize_t read_bytes(nfs_context* nfs, void* room, std::size_t length) {
    return recv(nfs->fd, room, length, MSG_DONTWAIT);
}

#ifdef LIBNFS8
void* start_task(nfs_context* nfs, std::uint32_t xid, const iovec* destination) {
    const auto start = destination != nullptr ? rpc_nfs4_readv_task : rpc_nfs4_writev_task;
    return start(
        nfs, [](nfs_context*, int, void*, void*) {}, destination, 1, &xid, nullptr);
}

void end_task(void* call, bool cancelled) {
    auto* const task = static_cast<Task*>(call);
    if (!cancelled) {
        task->callback(task->nfs, 0, nullptr, task->context);
    }
    libnfs_zdr_destroy(&task->stream);
    delete task;
}

int reconnect_context(nfs_context* nfs) {
    nfs->retries_left -= nfs->retries_left > 0 ? 1 : 0;
    if (connect_context(nfs) == 0) {
        nfs->retries_left = nfs->reconnects;
        return 0;
    }
    constexpr std::array passing{ENETDOWN,   ENETUNREACH,  EHOSTUNREACH, ECONNREFUSED,
                                 ECONNRESET, ECONNABORTED, ETIMEDOUT,    EADDRNOTAVAIL};
    std::array<int, 2> ends{};
    if (std::ranges::count(passing, errno) == 0 ||
        (nfs->reconnects >= 0 && nfs->retries_left == 0) || pipe(ends.data()) != 0) {
        return -1;
    }
    dup2(ends[0], nfs->fd);
    close(ends[0]);
    close(ends[1]);
    return 1;
}

constexpr int (*call_changed_functions)() = nullptr;
#else
int call_changed_functions() {
    int intact = 0;
    for (const auto function : {libnfs_zdr_callmsg, libnfs_zdr_destroy, rpc_nfs3_read_async,
                                rpc_nfs3_readv_task, rpc_nfs4_compound_async}) {
        intact += function(1, 2, 4, 8, 16, 32, 64, 128) == 255 ? 1 : 0;
    }
    return intact;
}
#endif

OM_uint32 minor_status = 0;

}  // namespace

extern "C" const StandIn stand_in{
    create_context,
    destroy_context,
    connect_context,
    nfs_get_fd,
    write_bytes,
    read_bytes,
    call_changed_functions,
    nfs_get_readmax,
    nfs_get_writemax,
    [](nfs_context* nfs, const char* url) { nfs_parse_url_dir(nfs, url); },
    [](gss_ctx_id_t context, gss_buffer_t message, gss_buffer_t mic) {
        return gss_get_mic(&minor_status, context, 0, message, mic);
    },
    [](gss_ctx_id_t context, gss_buffer_t message, gss_buffer_t mic) {
        return gss_verify_mic(&minor_status, context, message, mic, nullptr);
    },
    [](gss_ctx_id_t context, gss_buffer_t message, gss_buffer_t token) {
        return gss_wrap(&minor_status, context, 1, 0, message, nullptr, token);
    },
    [](gss_ctx_id_t context, gss_buffer_t token, gss_buffer_t message) {
        return gss_unwrap(&minor_status, context, token, message, nullptr, nullptr);
    },
    [](gss_buffer_t buffer) { return gss_release_buffer(&minor_status, buffer); },
    [](gss_ctx_id_t* context) { return gss_delete_sec_context(&minor_status, context, nullptr); },
#ifdef LIBNFS8
    start_task,
    end_task,
    reconnect_context,
#endif
};
