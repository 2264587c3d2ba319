/* What the examples that read a file into a dma-buf share. */
#ifndef READ_TO_DMABUF_H
#define READ_TO_DMABUF_H

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include <xprtrdma/tirpc.h>

#include "find_file.h"
#include "nfs3.h"

enum { BLOCK = 1024 * 1024 };

/* An argument in decimal, or in hexadecimal after 0x. */
static inline uint64_t number(const char* name, const char* text, uint64_t least, uint64_t most) {
    char* rest = NULL;
    errno = 0;
    const uint64_t value = strtoull(text, &rest, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)*text) || *rest != '\0' || errno != 0 || value < least ||
        value > most) {
        errx(2, "%s must be a number from %llu to %llu, with no unit", name,
             (unsigned long long)least, (unsigned long long)most);
    }
    return value;
}

static inline CLIENT* connect_to_nfs(const char* host, const char* options) {
    CLIENT* client = clnt_rdma_create(host, NFS_PROGRAM, NFS_V3, options);
    if (client == NULL || clnt_rdma_transport(client) == NULL) {
        errx(1, "%s", xprtrdma_last_error());
    }
    client->cl_auth = authunix_create_default();
    if (client->cl_auth == NULL) {
        errx(1, "%s", clnt_spcreateerror("cannot make credentials"));
    }
    return client;
}

/* Reads until the file ends or `size` bytes of `memory` are full. Returns how many bytes came. */
static inline size_t read_to_dmabuf(CLIENT* client, nfs_fh3 file, char* memory, size_t size) {
    size_t done = 0;
    for (bool_t at_end = FALSE; !at_end && done < size;) {
        READ3args arguments = {file, done, (count3)(size - done < BLOCK ? size - done : BLOCK)};
        READ3res result = {0};
        READ3resok* ok = &result.READ3res_u.resok;
        /* The data is decoded to where it already is, which copies nothing. */
        ok->data.data_val = memory + done;
        if (clnt_rdma_set_destination(client, memory + done, arguments.count) < 0 ||
            nfsproc3_read_3(&arguments, &result, client) != RPC_SUCCESS) {
            errx(1, "READ failed: %s", xprtrdma_last_error());
        }
        if (result.status != NFS3_OK || (ok->data.data_len == 0 && !ok->eof)) {
            errx(1, "READ failed, or its reply makes no sense (NFS status %u)", result.status);
        }
        done += ok->data.data_len;
        at_end = ok->eof;
    }
    return done;
}

#endif
