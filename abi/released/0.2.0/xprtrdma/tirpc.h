/* SPDX-License-Identifier: BSD-3-Clause */
/* libtirpc clients and servers over RDMA. The conventions of <xprtrdma/xprtrdma.h> apply. */
#ifndef XPRTRDMA_TIRPC_H
#define XPRTRDMA_TIRPC_H

#include <rpc/rpc.h>

#include <xprtrdma/xprtrdma.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * In place of clnt_create(). No rpcbind is asked; `options` may be NULL. NULL on failure, with
 * rpc_createerr set. Free it with clnt_destroy(), which leaves cl_auth to the caller.
 *
 * Any number of threads may call on one CLIENT at once, and clnt_geterr() gives each its own
 * result. The timeout of clnt_call() is the total deadline: RPC_CANTSEND means that the call was
 * never sent, and after RPC_TIMEDOUT or RPC_CANTRECV it may have run.
 *
 * Arguments and results are the library's until clnt_call() returns. An eligible argument, such as
 * a WRITE's data, is read from where the XDR routine said that it is, after that routine returns.
 * Both routines run on the calling thread, while other threads use the CLIENT. Only with an AUTH
 * other than AUTH_NONE, AUTH_SYS and RPCSEC_GSS do they hold up those threads.
 *
 * clnt_destroy() in an XDR routine or a callback of the CLIENT does nothing but set the last error.
 *
 * This function and clnt_call() are cancellation points. A cancelled thread's call is cancelled, as
 * by xprtrdma_cancel(), before its stack unwinds. Other threads can go on using the CLIENT.
 *
 * In a child process, the CLIENT connects anew on first use, and leaves the parent's connections
 * alone. With provider=verbs, each change of the process's credentials costs a reconnect.
 *
 * With proto=tcp, or with fallback=tcp when no RDMA connection can be made, this returns libtirpc's
 * own TCP CLIENT, whose cl_netid is "tcp" or "tcp6". Its rules then apply instead of those above,
 * but ro and soft still hold. Unless a port is given, NFS is sought on 2049, and for another
 * program rpcbind is asked.
 */
XPRTRDMA_API CLIENT* clnt_rdma_create(const char* host, rpcprog_t prog, rpcvers_t vers,
                                      const char* options);

/*
 * Names where the eligible result, such as a READ's data, of this thread's next call on `client`
 * goes. Point the result's data pointer at `buffer` too, and nothing is copied; clear that pointer
 * before xdr_free() or clnt_freeres(). The buffer is the library's until that call returns.
 * It also works for a CLIENT that clnt_rdma_create() has left on TCP.
 */
XPRTRDMA_API int clnt_rdma_set_destination(CLIENT* client, void* buffer, size_t length);

/*
 * The client's transport, for registered memory, status, counters and callbacks. It is valid until
 * clnt_destroy(), which closes it. Any thread may call this. NULL for another kind of CLIENT.
 * For one that was left on TCP, errno is then EPROTONOSUPPORT, and the last error says why.
 */
XPRTRDMA_API struct xprtrdma_transport* clnt_rdma_transport(CLIENT* client);

/*
 * Listens on "host:port" or "[IPv6]:port"; with port 0, xp_port tells the one chosen. Register
 * programs with svc_reg(xprt, prog, vers, dispatch, NULL) and serve with svc_run(), on one thread.
 * Arguments and results are copied, as they are over TCP, except that with the option inplace an
 * eligible result may be read until svc_sendreply() returns. A reply is sent before that
 * returns, unless the option batch is set. Free it with svc_destroy(), which waits up to 2 seconds
 * for replies that have yet to leave.
 *
 * In a child process, as after daemon(), it listens anew; connected clients stay the parent's. With
 * provider=verbs, it can do so only once the parent has exited or destroyed its own.
 */
XPRTRDMA_API SVCXPRT* svc_rdma_create(const char* address, const char* options);

#ifdef __cplusplus
}
#endif

#endif
