/*
 * Fetches a file from Linux's NFS server with several READs in flight, on one thread and an epoll
 * loop. The server writes straight into registered memory.
 *
 *     epoll_read HOST /EXPORT/FILE COPY [OPTIONS]
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <xprtrdma/xprtrdma.h>

#include "find_file.h"
#include "nfs3.h"

enum { DEPTH = 8, BLOCK = 128 * 1024 };

/* One READ at a time. The request and the block are the library's while it is in flight. */
struct slot {
    offset3 offset;
    char request[1024];
    char block[BLOCK];
};

static struct slot slots[DEPTH];
static int busy_slots;
static struct xprtrdma_transport* transport;
static AUTH* auth;
static nfs_fh3 file;
static int copy;

static int check(int status) {
    if (status < 0) {
        errx(1, "%s", xprtrdma_last_error());
    }
    return status;
}

static void on_reply(void* context, const struct xprtrdma_reply* reply);

/* Asks for the rest of the block that the slot's offset is in. */
static void submit(struct slot* slot) {
    READ3args arguments = {file, slot->offset, (count3)(BLOCK - slot->offset % BLOCK)};
    struct rpc_msg header = {
        .rm_xid = xprtrdma_next_xid(transport),
        .rm_direction = CALL,
        .rm_call = {RPC_MSG_VERSION, NFS_PROGRAM, NFS_V3, NFSPROC3_READ, auth->ah_cred,
                    auth->ah_verf},
    };
    XDR xdr;
    xdrmem_create(&xdr, slot->request, sizeof slot->request, XDR_ENCODE);
    if (!xdr_callmsg(&xdr, &header) || !xdr_READ3args(&xdr, &arguments)) {
        errx(1, "cannot encode a READ");
    }
    const struct xprtrdma_call call = {
        .size = sizeof call,
        .message = &(struct iovec){slot->request, xdr_getpos(&xdr)},
        .message_count = 1,
        .destination = &(struct iovec){slot->block, arguments.count},
        .destination_count = 1,
        .timeout_ms = 60 * 1000,
        .done = on_reply,
        .context = slot,
    };
    check(xprtrdma_submit(transport, &call));
}

static void on_reply(void* context, const struct xprtrdma_reply* reply) {
    struct slot* slot = context;
    if (reply->error != 0 || reply->results == 0) {
        errx(1, "READ failed: %s", reply->error_text);
    }
    /* The data is in the block and not in the message, so only what precedes it is decoded. */
    XDR xdr;
    xdrmem_create(&xdr, (char*)reply->message + reply->results,
                  (u_int)(reply->length - reply->results), XDR_DECODE);
    nfsstat3 status = NFS3_OK;
    READ3resok result = {0};
    if (!xdr_nfsstat3(&xdr, &status) || status != NFS3_OK ||
        !xdr_post_op_attr(&xdr, &result.file_attributes) || !xdr_count3(&xdr, &result.count) ||
        !xdr_bool(&xdr, &result.eof) || result.count != reply->placed ||
        (result.count == 0 && !result.eof)) {
        errx(1, "READ failed, or its reply makes no sense (NFS status %u)", status);
    }
    if (pwrite(copy, slot->block, result.count, (off_t)slot->offset) != (ssize_t)result.count) {
        err(1, "cannot write the copy");
    }
    if (result.eof) {
        --busy_slots;
        return;
    }
    /* A short READ leaves the offset inside its block. After a whole one, skip the others' blocks.
     */
    slot->offset += result.count;
    if (slot->offset % BLOCK == 0) {
        slot->offset += (offset3)(DEPTH - 1) * BLOCK;
    }
    submit(slot);
}

int main(int argc, char** argv) {
    if (argc < 4 || argc > 5) {
        errx(2, "usage: epoll_read HOST /EXPORT/FILE COPY [OPTIONS]");
    }
    transport = xprtrdma_open(argv[1], argv[4]);
    check(transport != NULL ? 0 : -1);
    /* One range for all would do on an adapter. Soft-RoCE cannot lend a part of one safely. */
    for (int i = 0; i < DEPTH; ++i) {
        check(xprtrdma_register(transport, slots[i].block, BLOCK));
    }
    auth = authunix_create_default();
    if (auth == NULL) {
        errx(1, "%s", clnt_spcreateerror("cannot make credentials"));
    }
    file = find_file(argv[1], argv[2], auth);
    copy = open(argv[3], O_WRONLY | O_CREAT | O_EXCL, 0666);
    if (copy < 0) {
        err(1, "cannot create %s", argv[3]);
    }

    const int epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    if (epoll < 0 || epoll_ctl(epoll, EPOLL_CTL_ADD, xprtrdma_fd(transport), &event) != 0) {
        err(1, "epoll");
    }
    for (; busy_slots < DEPTH; ++busy_slots) {
        slots[busy_slots].offset = (offset3)busy_slots * BLOCK;
        submit(&slots[busy_slots]);
    }
    while (busy_slots > 0) {
        if (epoll_wait(epoll, &event, 1, -1) < 0 && errno != EINTR) {
            err(1, "epoll_wait");
        }
        check(xprtrdma_process(transport, 0));
    }
    if (fsync(copy) != 0 || close(copy) != 0) {
        err(1, "cannot write the copy");
    }

    uint64_t placed = 0;
    uint64_t copied = 0;
    check(xprtrdma_get_counter(transport, XPRTRDMA_ALL, "placed_bytes", &placed));
    check(xprtrdma_get_counter(transport, XPRTRDMA_ALL, "copied_bytes", &copied));
    printf("%" PRIu64 " bytes placed, %" PRIu64 " copied\n", placed, copied);
    close(epoll);
    for (int i = 0; i < DEPTH; ++i) {
        check(xprtrdma_deregister(transport, slots[i].block));
    }
    xprtrdma_close(transport);
    auth_destroy(auth);
    return 0;
}
