/*
 * Reads a file from Linux's NFS server into part of a dma-buf, such as a GPU's memory. The server
 * writes there directly, and this machine's processor never touches the data.
 *
 *     dmabuf_read HOST /EXPORT/FILE DESCRIPTOR OFFSET LENGTH [OPTIONS]
 *
 * DESCRIPTOR is the number of an open dma-buf that this program inherits, so it must not be
 * close-on-exec. OFFSET and LENGTH say which bytes of it are yours: a dma-buf can hold other
 * allocations too. ROCm's hsa_amd_portable_export_dmabuf returns the offset with the descriptor.
 * With CUDA's cuMemGetHandleForAddressRange it is 0. The program reads until the file ends or those
 * bytes are full. The GPU must leave them alone meanwhile; cuda/cuda_read.c shows how.
 */
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "read_to_dmabuf.h"

int main(int argc, char** argv) {
    if (argc < 6 || argc > 7) {
        errx(2, "usage: dmabuf_read HOST /EXPORT/FILE DESCRIPTOR OFFSET LENGTH [OPTIONS]");
    }
    const int dmabuf = (int)number("DESCRIPTOR", argv[3], 0, INT_MAX);
    const off_t end = lseek(dmabuf, 0, SEEK_END);
    if (end <= 0) {
        errx(2, "%d is not an open dma-buf; clear its close-on-exec flag before you pass it",
             dmabuf);
    }
    const uint64_t offset = number("OFFSET", argv[4], 0, (uint64_t)end - 1);
    const size_t length = number("LENGTH", argv[5], 1, (uint64_t)end - offset);

    /*
     * Calls name the memory by addresses that nothing else uses, and that begin as far into a page
     * as the offset does. A GPU's own pointer will do too.
     */
    const size_t into_page = offset % (size_t)sysconf(_SC_PAGESIZE);
    char* const pages =
        mmap(NULL, into_page + length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
        err(1, "cannot reserve %zu bytes of addresses", length);
    }
    char* const memory = pages + into_page;

    CLIENT* client = connect_to_nfs(argv[1], argv[6]);
    if (xprtrdma_register_dmabuf(clnt_rdma_transport(client), memory, length, dmabuf, offset) < 0) {
        errx(1, "%s", xprtrdma_last_error());
    }
    const nfs_fh3 file = find_file(argv[1], argv[2], client->cl_auth);
    printf("%zu bytes read\n", read_to_dmabuf(client, file, memory, length));

    auth_destroy(client->cl_auth);
    clnt_destroy(client);
    munmap(pages, into_page + length);
    return 0;
}
