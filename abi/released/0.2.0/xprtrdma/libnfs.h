/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * NFS over RDMA for an unmodified, shared libnfs. Errors are as in <xprtrdma/xprtrdma.h>.
 *
 * libnfs's own rules on buffers and threads do not change. The buffer of a READ or a WRITE is
 * libnfs's until the call's callback starts or rpc_cancel_pdu() returns 0. From then on the server
 * cannot touch it. After an error, and beyond a short READ's length, its bytes are undefined.
 *
 * A thread that is cancelled in one of libnfs's synchronous functions takes back every such buffer
 * before its stack unwinds. That does not hold while libnfs's service thread runs, with which
 * cancelling is unsafe over TCP too.
 *
 * In a child process, a context connects anew on first use, and leaves the parent's connections
 * alone. A call that the parent had begun fails there, unless it changes nothing. The context is
 * refused if another thread was using it during the fork. With Kerberos, or NFSv4.1 or later, only
 * one of parent and child may go on using it.
 */
#ifndef XPRTRDMA_LIBNFS_H
#define XPRTRDMA_LIBNFS_H

#include <poll.h>

#include <xprtrdma/xprtrdma.h>

#ifdef __cplusplus
extern "C" {
#endif

struct nfs_context;

/*
 * Makes the context's NFS calls travel over RDMA. Call it after parsing any URL and before the
 * mount, which is what connects, while no other thread uses the context. `options` may be NULL, and
 * is copied. They decide the transport even if the URL says proto=rdma, as one of libnfs 8.1 may.
 * -ENOTSUP: libnfs is not a shared library, or its socket calls cannot be redirected; or it is an
 * unknown release in which the URL's port cannot be found, and the options give none.
 * -EISCONN: the context has connected. -EALREADY: it has been attached before.
 *
 * With proto=tcp the context stays on libnfs's own TCP. With fallback=tcp it does so if its first
 * RDMA connection cannot be made. With bg, nfs_mount_async() does not wait for that connection.
 */
XPRTRDMA_API int xprtrdma_nfs_attach(struct nfs_context* nfs, const char* options);

/*
 * Closes the context's transport, while no other thread uses the context or the transport. The
 * server can then touch no buffer, and unfinished and later NFS calls fail: they do not go back to
 * TCP. nfs_destroy_context() does this too. NULL, or a context that is on TCP, is ignored.
 * In a callback of the transport itself, it does nothing but set errno to EDEADLK.
 */
XPRTRDMA_API void xprtrdma_nfs_detach(struct nfs_context* nfs);

/*
 * The transport of a mounted context, for its status, its counters and registered memory. Any
 * thread may call this and those functions, in libnfs's callbacks too. It stays the context's: do
 * not close it. It is valid until the context is detached or destroyed, or mounts another server.
 * A callback given to that transport must not call libnfs on this context.
 * ENOENT: the context is not attached. ENOTCONN: it has not connected, or has been detached.
 * EPROTONOSUPPORT: it was left on TCP, and the last error says why.
 */
XPRTRDMA_API struct xprtrdma_transport* xprtrdma_nfs_transport(struct nfs_context* nfs);

/*
 * In place of poll(), with the same results, errors included. If it is given only the descriptor of
 * an attached context, from nfs_get_fd(), it waits more cheaply. Any other way of waiting works
 * too, and they can be mixed. The launcher sends a program's poll() here.
 */
XPRTRDMA_API int xprtrdma_nfs_poll(struct pollfd* waits, nfds_t count, int timeout_ms);

#ifdef __cplusplus
}
#endif

#endif
