/*
 * Prints a file through libnfs, over RDMA. One call is all that sets it apart from a TCP program.
 *
 *     cc libnfs_cat.c $(pkg-config --cflags --libs xprtrdma libnfs) -o libnfs_cat
 *     ./libnfs_cat nfs://server/export/file [OPTIONS]
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/time.h> /* libnfs 4's header needs it first. */

#include <nfsc/libnfs.h>
#include <xprtrdma/libnfs.h>

static int complain(const char* what, const char* why) {
    fprintf(stderr, "libnfs_cat: %s: %s\n", what, why != NULL ? why : "failed");
    return 1;
}

static int print_file(struct nfs_context* nfs, struct nfsfh* file) {
    static char block[1 << 20];
    for (;;) {
#ifdef LIBNFS_API_V2
        const int count = nfs_read(nfs, file, block, sizeof block);
#else
        const int count = nfs_read(nfs, file, sizeof block, block);
#endif
        if (count < 0) {
            /* libnfs knows only that there was an I/O error, if the cause was the transport's. */
            const char* cause = xprtrdma_last_error();
            return complain("read", *cause != '\0' ? cause : nfs_get_error(nfs));
        }
        if (fwrite(block, 1, (size_t)count, stdout) != (size_t)count || fflush(stdout) != 0) {
            perror("libnfs_cat: write");
            return 1;
        }
        if (count == 0) {
            return 0;
        }
    }
}

static int cat(struct nfs_context* nfs, const struct nfs_url* url, const char* options) {
    if (xprtrdma_nfs_attach(nfs, options) < 0) {
        return complain("attach", xprtrdma_last_error());
    }
    if (nfs_mount(nfs, url->server, url->path) < 0) {
        return complain("mount", nfs_get_error(nfs));
    }
    struct nfsfh* file = NULL;
    if (nfs_open(nfs, url->file, O_RDONLY, &file) < 0) {
        return complain(url->file, nfs_get_error(nfs));
    }
    const int status = print_file(nfs, file);
    nfs_close(nfs, file);
    return status;
}

int main(int argc, char** argv) {
    if (argc < 2 || argc > 3) {
        fprintf(stderr, "usage: libnfs_cat nfs://SERVER/EXPORT/FILE [OPTIONS]\n");
        return 2;
    }
    struct nfs_context* nfs = nfs_init_context();
    if (nfs == NULL) {
        return complain("libnfs", "out of memory");
    }
    int status = 0;
    struct nfs_url* url = nfs_parse_url_full(nfs, argv[1]);
    if (url == NULL) {
        status = complain(argv[1], nfs_get_error(nfs));
    } else {
        status = cat(nfs, url, argv[2]);
        nfs_destroy_url(url);
    }
    xprtrdma_nfs_detach(nfs);
    nfs_destroy_context(nfs);
    return status;
}
