/*
 * Reads every file of a directory, many at a time, as a data loader does. For each it prints the
 * sum of its bytes, its size and its name.
 *
 * A small file takes a few round trips, one after another. So speed comes from having many files in
 * flight, and one thread with one context is enough for that.
 *
 *     cc libnfs_many.c $(pkg-config --cflags --libs xprtrdma libnfs) -o libnfs_many
 *     ./libnfs_many nfs://server/export/directory [OPTIONS]
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h> /* libnfs 4's header needs it first. */

#include <nfsc/libnfs.h>
#include <xprtrdma/libnfs.h>

enum { files_in_flight = 32, block_size = 128 * 1024 };

/* One file on its way. When that has been read, the reader takes the directory's next one. */
struct reader {
    char path[2 + 255];
    struct nfsfh* file;
    uint64_t size;
    uint64_t offset;
    uint64_t sum;
    unsigned char block[block_size];
};

static struct nfsdir* directory;
static int busy_readers;
static int exit_status;

static void start_next_file(struct nfs_context* nfs, struct reader* reader);
static void read_on(struct nfs_context* nfs, struct reader* reader);

static int complain(const char* what, const char* why) {
    fprintf(stderr, "libnfs_many: %s: %s\n", what, why != NULL ? why : "failed");
    return exit_status = 1;
}

static void on_close(int result, struct nfs_context* nfs, void* data, void* reader) {
    if (result < 0) {
        complain("close", data);
    }
    --busy_readers;
    start_next_file(nfs, reader);
}

static void close_file(struct nfs_context* nfs, struct reader* reader) {
    if (nfs_close_async(nfs, reader->file, on_close, reader) < 0) {
        on_close(-EIO, nfs, NULL, reader);
    }
}

static void on_read(int count, struct nfs_context* nfs, void* data, void* context) {
    struct reader* reader = context;
    if (count < 0) {
        complain(reader->path, strerror(-count));
        close_file(nfs, reader);
        return;
    }
#ifdef LIBNFS_API_V2
    data = reader->block;
#endif
    for (int i = 0; i < count; ++i) {
        reader->sum += ((const unsigned char*)data)[i];
    }
    reader->offset += (uint64_t)count;
    if (count == 0) {
        reader->size = reader->offset; /* It has become shorter. */
    }
    read_on(nfs, reader);
}

static void read_on(struct nfs_context* nfs, struct reader* reader) {
    if (reader->offset >= reader->size) {
        printf("%" PRIu64 " %" PRIu64 " %s\n", reader->sum, reader->size, reader->path + 1);
        close_file(nfs, reader);
        return;
    }
    const uint64_t left = reader->size - reader->offset;
    const size_t count = left < block_size ? (size_t)left : block_size;
#ifdef LIBNFS_API_V2
    const int result =
        nfs_pread_async(nfs, reader->file, reader->block, count, reader->offset, on_read, reader);
#else
    const int result = nfs_pread_async(nfs, reader->file, reader->offset, count, on_read, reader);
#endif
    if (result < 0) {
        on_read(-EIO, nfs, NULL, reader);
    }
}

static void on_open(int result, struct nfs_context* nfs, void* data, void* context) {
    struct reader* reader = context;
    if (result < 0) {
        complain(reader->path, strerror(-result));
        --busy_readers;
        start_next_file(nfs, reader);
        return;
    }
    reader->file = data;
    read_on(nfs, reader);
}

static void start_next_file(struct nfs_context* nfs, struct reader* reader) {
    for (const struct nfsdirent* entry; (entry = nfs_readdir(nfs, directory)) != NULL;) {
        if (!S_ISREG(entry->mode)) {
            continue;
        }
        snprintf(reader->path, sizeof reader->path, "/%s", entry->name);
        reader->size = entry->size;
        reader->offset = reader->sum = 0;
        ++busy_readers;
        if (nfs_open_async(nfs, reader->path, O_RDONLY, on_open, reader) == 0) {
            return;
        }
        --busy_readers;
        complain(reader->path, nfs_get_error(nfs));
    }
}

static int read_all(struct nfs_context* nfs, const struct nfs_url* url, const char* options) {
    if (xprtrdma_nfs_attach(nfs, options) < 0) {
        return complain("attach", xprtrdma_last_error());
    }
    if (nfs_mount(nfs, url->server, url->path) < 0 || nfs_opendir(nfs, "/", &directory) < 0) {
        return complain(url->path, nfs_get_error(nfs));
    }
    static struct reader readers[files_in_flight];
    for (int i = 0; i < files_in_flight; ++i) {
        start_next_file(nfs, &readers[i]);
    }
    while (busy_readers > 0) {
        /* libnfs checks its timeouts only when it is serviced. */
        struct pollfd wait = {nfs_get_fd(nfs), (short)nfs_which_events(nfs), 0};
        if ((poll(&wait, 1, 100) < 0 && errno != EINTR) || nfs_service(nfs, wait.revents) < 0) {
            return complain("waiting", nfs_get_error(nfs));
        }
    }
    nfs_closedir(nfs, directory);
    return fflush(stdout) == 0 ? exit_status : complain("write", strerror(errno));
}

int main(int argc, char** argv) {
    if (argc < 2 || argc > 3) {
        fprintf(stderr, "usage: libnfs_many nfs://SERVER/EXPORT/DIRECTORY [OPTIONS]\n");
        return 2;
    }
    struct nfs_context* nfs = nfs_init_context();
    if (nfs == NULL) {
        return complain("libnfs", "out of memory");
    }
    struct nfs_url* url = nfs_parse_url_dir(nfs, argv[1]);
    if (url == NULL) {
        return complain(argv[1], nfs_get_error(nfs));
    }
    const int status = read_all(nfs, url, argv[2]);
    nfs_destroy_url(url);
    /* After a failure calls may be unfinished, and their callbacks would start more. */
    if (busy_readers == 0) {
        nfs_destroy_context(nfs);
    }
    return status;
}
