/*
 * Reads every file of a directory, many at a time, as a data loader does. For each it prints the
 * sum of its bytes, its size and its name. With -r it reads the directories below, too.
 *
 * nfs_open looks up each part of a path and then asks for access, which costs a small file several
 * round trips before its READ. NFSv3 needs none of them: READDIRPLUS lists each file with its
 * handle and its size, and a READ needs only the handle. So this program makes those two calls
 * itself, through libnfs's raw interface, and keeps many in flight on one thread and one context.
 *
 *     cc libnfs_many.c $(pkg-config --cflags --libs xprtrdma libnfs) -o libnfs_many
 *     ./libnfs_many [-r] nfs://server/export/directory [OPTIONS]
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h> /* libnfs 4's header needs it first. */

#include <nfsc/libnfs.h>

#include <nfsc/libnfs-raw.h>

#include <nfsc/libnfs-raw-nfs.h>
#include <xprtrdma/libnfs.h>

/* Each is true if the call was started. libnfs 6 reads into our block, and libnfs 4 into its own.
 */
#ifdef LIBNFS_API_V2
#define START(name, ...) (rpc_nfs3_##name##_task(rpc, __VA_ARGS__) != NULL)
#define START_READ(done, args, reader) \
    START(read, done, (reader)->block, (args)->count, args, reader)
#define DATA_OF(result, reader) ((reader)->block)
#else
#define START(name, ...) (rpc_nfs3_##name##_async(rpc, __VA_ARGS__) == 0)
#define START_READ(done, args, reader) START(read, done, args, reader)
#define DATA_OF(result, reader) ((const unsigned char*)(result)->data.data_val)
#endif

enum { calls_in_flight = 32, block_size = 128 * 1024, listing_size = 32 * 1024 };

/* A file or a directory that is still to be read, and how far that has come. */
struct item {
    struct item* next;
    /* A server may list a name without its handle. The item then has its directory's. */
    enum { unknown, file, directory } kind;
    char handle[NFS3_FHSIZE];
    u_int handle_length;
    uint64_t size;
    /* In a directory, this is the server's cookie. */
    uint64_t offset;
    cookieverf3 verifier;
    uint64_t sum;
    /* It begins with a slash, but for that of the top directory, which is empty. */
    char path[];
};

/* Makes one call at a time, for its item. It is idle while it has none. */
struct reader {
    struct item* item;
    unsigned char block[block_size];
};

static struct rpc_context* rpc;
static bool recursive;
static uint64_t largest_read;
/* A stack, so that what was listed is read before more is listed, and memory stays small. */
static struct item* waiting;
static int exit_status;

static int complain(const char* what, const char* why) {
    fprintf(stderr, "libnfs_many: %s: %s\n", *what != '\0' ? what : "/",
            why != NULL ? why : "failed");
    return exit_status = 1;
}

static void push(struct item* item) {
    item->next = waiting;
    waiting = item;
}

static bool set_handle(struct item* item, const nfs_fh3* handle) {
    if (handle->data.data_len > sizeof item->handle) {
        complain(item->path, "the server's handle is too long for NFSv3");
        return false;
    }
    item->handle_length = handle->data.data_len;
    memcpy(item->handle, handle->data.data_val, item->handle_length);
    return true;
}

static nfs_fh3 handle_of(struct item* item) {
    return (nfs_fh3){{item->handle_length, item->handle}};
}

static struct item* new_item(const char* parent, const char* name) {
    const size_t length = strlen(parent) + 1 + strlen(name) + 1;
    struct item* item = calloc(1, sizeof *item + length);
    if (item == NULL) {
        exit(complain(name, "out of memory"));
    }
    snprintf(item->path, length, "%s%s%s", parent, *name != '\0' ? "/" : "", name);
    return item;
}

static void print_file(struct item* item) {
    printf("%" PRIu64 " %" PRIu64 " %s\n", item->sum, item->offset, item->path + 1);
    free(item);
}

/* Decides what becomes of an item, now that the server has described it. */
static void sort_out(struct item* item, const nfs_fh3* handle, const fattr3* attributes) {
    const bool wanted = attributes->type == NF3REG || (attributes->type == NF3DIR && recursive);
    item->kind = attributes->type == NF3REG ? file : directory;
    item->size = attributes->size;
    if (!wanted || !set_handle(item, handle)) {
        free(item);
    } else if (item->kind == file && item->size == 0) {
        print_file(item);
    } else {
        push(item);
    }
}

/* Makes the reader idle. Returns its item, or NULL if the call failed. */
static struct item* end_call(struct reader* reader, int status, void* data) {
    struct item* item = reader->item;
    reader->item = NULL;
    /* Every result begins with its status. */
    if (status == RPC_STATUS_SUCCESS && *(const nfsstat3*)data == NFS3_OK) {
        return item;
    }
    complain(item->path, status == RPC_STATUS_SUCCESS
                             ? strerror(-nfsstat3_to_errno((int)*(const nfsstat3*)data))
                         : status == RPC_STATUS_ERROR ? data
                                                      : "the call timed out or was cancelled");
    free(item);
    return NULL;
}

static void on_listing(struct rpc_context* context, int status, void* data, void* reader) {
    (void)context;
    struct item* parent = end_call(reader, status, data);
    if (parent == NULL) {
        return;
    }
    const READDIRPLUS3resok* result = &((READDIRPLUS3res*)data)->READDIRPLUS3res_u.resok;
    const bool has_more = !result->reply.eof && result->reply.entries != NULL;
    if (has_more) {
        memcpy(parent->verifier, result->cookieverf, sizeof parent->verifier);
        push(parent);
    } else if (!result->reply.eof) {
        complain(parent->path, "the server ended the listing early");
    }
    for (const entryplus3* entry = result->reply.entries; entry != NULL; entry = entry->nextentry) {
        parent->offset = entry->cookie;
        if (strcmp(entry->name, ".") == 0 || strcmp(entry->name, "..") == 0) {
            continue;
        }
        struct item* item = new_item(parent->path, entry->name);
        if (entry->name_handle.handle_follows && entry->name_attributes.attributes_follow) {
            sort_out(item, &entry->name_handle.post_op_fh3_u.handle,
                     &entry->name_attributes.post_op_attr_u.attributes);
        } else {
            const nfs_fh3 handle = handle_of(parent);
            set_handle(item, &handle);
            push(item);
        }
    }
    if (!has_more) {
        free(parent);
    }
}

static void on_lookup(struct rpc_context* context, int status, void* data, void* reader) {
    (void)context;
    struct item* item = end_call(reader, status, data);
    if (item == NULL) {
        return;
    }
    const LOOKUP3resok* result = &((LOOKUP3res*)data)->LOOKUP3res_u.resok;
    if (result->obj_attributes.attributes_follow) {
        sort_out(item, &result->object, &result->obj_attributes.post_op_attr_u.attributes);
    } else {
        complain(item->path, "the server does not say what kind of file it is");
        free(item);
    }
}

static void on_read(struct rpc_context* context, int status, void* data, void* owner) {
    (void)context;
    struct reader* reader = owner;
    struct item* item = end_call(reader, status, data);
    if (item == NULL) {
        return;
    }
    const READ3resok* result = &((READ3res*)data)->READ3res_u.resok;
    const unsigned char* bytes = DATA_OF(result, reader);
    uint64_t sum = 0;
    for (uint32_t i = 0; i < result->count; ++i) {
        sum += bytes[i];
    }
    item->sum += sum;
    item->offset += result->count;
    /* The file may have become shorter since it was listed. */
    if (item->offset >= item->size || result->eof || result->count == 0) {
        print_file(item);
    } else {
        push(item);
    }
}

static bool start_call(struct reader* reader, struct item* item) {
    if (item->kind == file) {
        const uint64_t left = item->size - item->offset;
        READ3args args = {handle_of(item), item->offset,
                          (count3)(left < largest_read ? left : largest_read)};
        return START_READ(on_read, &args, reader);
    }
    if (item->kind == directory) {
        READDIRPLUS3args args = {handle_of(item), item->offset, {0}, listing_size, listing_size};
        memcpy(args.cookieverf, item->verifier, sizeof args.cookieverf);
        return START(readdirplus, on_listing, &args, reader);
    }
    LOOKUP3args args = {{handle_of(item), strrchr(item->path, '/') + 1}};
    return START(lookup, on_lookup, &args, reader);
}

/* Gives each idle reader an item. Returns whether any call is in flight. */
static bool start_calls(void) {
    static struct reader readers[calls_in_flight];
    bool busy = false;
    for (struct reader* reader = readers; reader < readers + calls_in_flight; ++reader) {
        while (reader->item == NULL && waiting != NULL) {
            reader->item = waiting;
            waiting = waiting->next;
            if (!start_call(reader, reader->item)) {
                end_call(reader, RPC_STATUS_ERROR, rpc_get_error(rpc));
            }
        }
        busy = busy || reader->item != NULL;
    }
    return busy;
}

static int read_all(struct nfs_context* nfs, const struct nfs_url* url, const char* options) {
    if (xprtrdma_nfs_attach(nfs, options) < 0) {
        return complain("attach", xprtrdma_last_error());
    }
    if (nfs_mount(nfs, url->server, url->path) < 0) {
        return complain(url->path, nfs_get_error(nfs));
    }
    /* NFSv4 does not open a directory. */
    struct nfsfh* top = NULL;
    if (nfs_open(nfs, "/", O_RDONLY, &top) < 0) {
        complain(url->path, nfs_get_error(nfs));
        return complain(url->path, "name a directory that you may read, on an NFSv3 server");
    }
    rpc = nfs_get_rpc_context(nfs);
    largest_read = nfs_get_readmax(nfs) < block_size ? nfs_get_readmax(nfs) : block_size;
    push(new_item("", ""));
    waiting->kind = directory;
    /* libnfs's handle is laid out as the protocol's. */
    set_handle(waiting, (const nfs_fh3*)nfs_get_fh(top));
    nfs_close(nfs, top);

    while (start_calls()) {
        /* libnfs checks its timeouts only when it is serviced. */
        struct pollfd wait = {nfs_get_fd(nfs), (short)nfs_which_events(nfs), 0};
        if ((poll(&wait, 1, 100) < 0 && errno != EINTR) || nfs_service(nfs, wait.revents) < 0) {
            return complain("waiting", nfs_get_error(nfs));
        }
    }
    return fflush(stdout) == 0 ? exit_status : complain("write", strerror(errno));
}

int main(int argc, char** argv) {
    recursive = argc > 1 && strcmp(argv[1], "-r") == 0;
    argc -= recursive;
    argv += recursive;
    if (argc < 2 || argc > 3) {
        fprintf(stderr, "usage: libnfs_many [-r] nfs://SERVER/EXPORT/DIRECTORY [OPTIONS]\n");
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
    nfs_destroy_context(nfs);
    return status;
}
