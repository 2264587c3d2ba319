/*
 * Fetches a file from Linux's NFS server on several threads. Each has a clone of one transport, and
 * so a connection of its own. Their memory is registered once for all of them.
 *
 *     threads_read HOST /EXPORT/FILE COPY [OPTIONS]
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <unistd.h>

#include <xprtrdma/xprtrdma.h>

#include "find_file.h"
#include "nfs3.h"

enum { THREADS = 4, BLOCK = 128 * 1024 };

/* It reads every fourth block of the file, one at a time. epoll_read.c keeps several in flight. */
struct reader {
    pthread_t thread;
    offset3 offset;
    bool waiting;
    READ3resok result;
    char block[BLOCK];
};

static struct reader readers[THREADS];
static struct xprtrdma_transport* original;
static AUTH* auth;
static nfs_fh3 file;
static int copy;

static void check(bool good) {
    if (!good) {
        errx(1, "%s", xprtrdma_last_error());
    }
}

static void on_reply(void* context, const struct xprtrdma_reply* reply) {
    struct reader* reader = context;
    if (reply->error != 0 || reply->results == 0) {
        errx(1, "READ failed: %s", reply->error_text);
    }
    /* The data is in the block and not in the message, so only what precedes it is decoded. */
    XDR xdr;
    xdrmem_create(&xdr, (char*)reply->message + reply->results,
                  (u_int)(reply->length - reply->results), XDR_DECODE);
    nfsstat3 status = NFS3_OK;
    READ3resok* result = &reader->result;
    if (!xdr_nfsstat3(&xdr, &status) || status != NFS3_OK ||
        !xdr_post_op_attr(&xdr, &result->file_attributes) || !xdr_count3(&xdr, &result->count) ||
        !xdr_bool(&xdr, &result->eof) || result->count != reply->placed ||
        (result->count == 0 && !result->eof)) {
        errx(1, "READ failed, or its reply makes no sense (NFS status %u)", status);
    }
    reader->waiting = false;
}

/* Asks for the rest of the block that the reader's offset is in, and waits for it. */
static void read_block(struct xprtrdma_transport* transport, struct reader* reader) {
    READ3args arguments = {file, reader->offset, (count3)(BLOCK - reader->offset % BLOCK)};
    struct rpc_msg header = {
        .rm_xid = xprtrdma_next_xid(transport),
        .rm_direction = CALL,
        .rm_call = {RPC_MSG_VERSION, NFS_PROGRAM, NFS_V3, NFSPROC3_READ, auth->ah_cred,
                    auth->ah_verf},
    };
    char request[1024];
    XDR xdr;
    xdrmem_create(&xdr, request, sizeof request, XDR_ENCODE);
    if (!xdr_callmsg(&xdr, &header) || !xdr_READ3args(&xdr, &arguments)) {
        errx(1, "cannot encode a READ");
    }
    const struct xprtrdma_call call = {
        .size = sizeof call,
        .message = &(struct iovec){request, xdr_getpos(&xdr)},
        .message_count = 1,
        .destination = &(struct iovec){reader->block, arguments.count},
        .destination_count = 1,
        .timeout_ms = 60 * 1000,
        .done = on_reply,
        .context = reader,
    };
    check(xprtrdma_submit(transport, &call) == 0);
    for (reader->waiting = true; reader->waiting;) {
        check(xprtrdma_process(transport, -1) >= 0);
    }
}

static void* run(void* context) {
    struct reader* reader = context;
    struct xprtrdma_transport* transport = xprtrdma_clone(original);
    check(transport != NULL);
    while (!reader->result.eof) {
        read_block(transport, reader);
        const count3 count = reader->result.count;
        if (pwrite(copy, reader->block, count, (off_t)reader->offset) != (ssize_t)count) {
            err(1, "cannot write the copy");
        }
        /* After a whole block, skip those of the other threads. */
        reader->offset += count;
        if (reader->offset % BLOCK == 0) {
            reader->offset += (offset3)(THREADS - 1) * BLOCK;
        }
    }
    xprtrdma_close(transport);
    return NULL;
}

int main(int argc, char** argv) {
    if (argc < 4 || argc > 5) {
        errx(2, "usage: threads_read HOST /EXPORT/FILE COPY [OPTIONS]");
    }
    original = xprtrdma_open(argv[1], argv[4]);
    check(original != NULL && xprtrdma_register(original, readers, sizeof readers) == 0);
    auth = authunix_create_default();
    if (auth == NULL) {
        errx(1, "%s", clnt_spcreateerror("cannot make credentials"));
    }
    file = find_file(argv[1], argv[2], auth);
    copy = open(argv[3], O_WRONLY | O_CREAT | O_EXCL, 0666);
    if (copy < 0) {
        err(1, "cannot create %s", argv[3]);
    }

    for (int index = 0; index < THREADS; ++index) {
        readers[index].offset = (offset3)index * BLOCK;
        if (pthread_create(&readers[index].thread, NULL, run, &readers[index]) != 0) {
            errx(1, "cannot start a thread");
        }
    }
    for (int index = 0; index < THREADS; ++index) {
        pthread_join(readers[index].thread, NULL);
    }
    if (fsync(copy) != 0 || close(copy) != 0) {
        err(1, "cannot write the copy");
    }
    xprtrdma_close(original);
    auth_destroy(auth);
    return 0;
}
