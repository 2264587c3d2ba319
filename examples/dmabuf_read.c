/*
 * Reads a file from Linux's NFS server into a dma-buf, such as a GPU's memory. The server writes
 * there directly, and this machine's processor never touches the data.
 *
 *     dmabuf_read HOST /EXPORT/FILE DESCRIPTOR [OPTIONS]
 *
 * DESCRIPTOR is the number of an open dma-buf that this program inherits. CUDA makes one with
 * cuMemGetHandleForAddressRange, ROCm with hsa_amd_portable_export_dmabuf, and Vulkan with
 * vkGetMemoryFdKHR. It reads until the file ends or the dma-buf is full.
 */
#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <xprtrdma/tirpc.h>

#include "find_file.h"
#include "nfs3.h"

enum { BLOCK = 1024 * 1024 };

/* Returns how many bytes came, which can be fewer than were asked for. */
static size_t read_block(CLIENT* client, READ3args* arguments, char* place, bool_t* at_end) {
    READ3res result = {0};
    READ3resok* ok = &result.READ3res_u.resok;
    /* The data is decoded to where it already is, which copies nothing. */
    ok->data.data_val = place;
    if (clnt_rdma_set_destination(client, place, arguments->count) < 0 ||
        nfsproc3_read_3(arguments, &result, client) != RPC_SUCCESS) {
        errx(1, "READ failed: %s", xprtrdma_last_error());
    }
    if (result.status != NFS3_OK || (ok->data.data_len == 0 && !ok->eof)) {
        errx(1, "READ failed, or its reply makes no sense (NFS status %u)", result.status);
    }
    *at_end = ok->eof;
    return ok->data.data_len;
}

int main(int argc, char** argv) {
    if (argc < 4 || argc > 5) {
        errx(2, "usage: dmabuf_read HOST /EXPORT/FILE DESCRIPTOR [OPTIONS]");
    }
    char* rest = NULL;
    const long number = strtol(argv[3], &rest, 10);
    const int dmabuf =
        *rest == '\0' && rest != argv[3] && number >= 0 && number <= INT_MAX ? (int)number : -1;
    const off_t end = lseek(dmabuf, 0, SEEK_END);
    if (end <= 0) {
        errx(2, "'%s' is not the number of an open dma-buf", argv[3]);
    }
    const size_t size = (size_t)end;

    /* Calls name the dma-buf by addresses that nothing else uses. A GPU's own pointer will do too.
     */
    char* const memory = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        err(1, "cannot reserve %zu bytes of addresses", size);
    }
    CLIENT* client = clnt_rdma_create(argv[1], NFS_PROGRAM, NFS_V3, argv[4]);
    if (client == NULL ||
        xprtrdma_register_dmabuf(clnt_rdma_transport(client), memory, size, dmabuf, 0) < 0) {
        errx(1, "%s", xprtrdma_last_error());
    }
    client->cl_auth = authunix_create_default();
    if (client->cl_auth == NULL) {
        errx(1, "%s", clnt_spcreateerror("cannot make credentials"));
    }

    READ3args arguments = {find_file(argv[1], argv[2], client->cl_auth), 0, 0};
    size_t done = 0;
    for (bool_t at_end = FALSE; !at_end && done < size;) {
        arguments.offset = done;
        arguments.count = (count3)(size - done < BLOCK ? size - done : BLOCK);
        done += read_block(client, &arguments, memory + done, &at_end);
    }
    printf("%zu bytes read\n", done);

    auth_destroy(client->cl_auth);
    clnt_destroy(client);
    munmap(memory, size);
    return 0;
}
