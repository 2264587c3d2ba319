#include "tests/libnfs/stand_in.hpp"

#include <arpa/inet.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <initializer_list>

/// It is its own rpc_context too.
struct nfs_context {
    int fd;
    int port;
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
}

namespace {

nfs_context* create_context() {
    auto* const nfs = static_cast<nfs_context*>(std::calloc(1, sizeof(nfs_context)));
    nfs->fd = -1;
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

int call_changed_functions() {
    int intact = 0;
    for (const auto function : {libnfs_zdr_callmsg, libnfs_zdr_destroy, rpc_nfs3_read_async,
                                rpc_nfs3_readv_task, rpc_nfs4_compound_async}) {
        intact += function(1, 2, 4, 8, 16, 32, 64, 128) == 255 ? 1 : 0;
    }
    return intact;
}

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
    [](gss_ctx_id_t* context) { return gss_delete_sec_context(&minor_status, context, nullptr); }};
