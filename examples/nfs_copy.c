/*
 * Copies a file to or from an NFSv3 server, over RDMA, with rpcgen's unmodified stubs:
 *
 *     nfs_copy [-o OPTIONS] [-m MOUNT_PORT] FILE nfs://HOST[:PORT]/DIR/FILE
 *     nfs_copy [-o OPTIONS] [-m MOUNT_PORT] nfs://HOST[:PORT]/DIR/FILE FILE
 *
 * What sets it apart from a TCP client is clnt_rdma_create() and clnt_rdma_set_destination().
 */
#include <err.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include <xprtrdma/tirpc.h>

#include "nfs3.h"

/* The library's default maxpayload. */
static char buffer[1024 * 1024];

static void check(const char* procedure, CLIENT* nfs, enum clnt_stat rpc, const nfsstat3* status) {
    if (rpc != RPC_SUCCESS) {
        errx(1, "%s (%s)", clnt_sperror(nfs, procedure), xprtrdma_last_error());
    }
    if (*status != NFS3_OK) {
        /* Up to this one, NFS's numbers are errno's. */
        errx(1, "%s failed: %s (NFS status %u)", procedure,
             *status <= NFS3ERR_MLINK ? strerror((int)*status) : "see RFC 1813", *status);
    }
}

/* MOUNT runs over TCP. Without a port, rpcbind is asked for it. */
static CLIENT* connect_mount(const char* host, const char* port) {
    if (port == NULL) {
        return clnt_create(host, MOUNT_PROGRAM, MOUNT_V3, "tcp");
    }
    struct addrinfo* address = NULL;
    const int code =
        getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &address);
    if (code != 0) {
        errx(1, "cannot resolve %s, port %s: %s", host, port, gai_strerror(code));
    }
    struct netconfig* tcp = getnetconfigent(address->ai_family == AF_INET6 ? "tcp6" : "tcp");
    struct netbuf peer = {address->ai_addrlen, address->ai_addrlen, address->ai_addr};
    CLIENT* client = clnt_tli_create(RPC_ANYFD, tcp, &peer, MOUNT_PROGRAM, MOUNT_V3, 0, 0);
    freenetconfigent(tcp);
    freeaddrinfo(address);
    return client;
}

static nfs_fh3 mount_directory(const char* host, const char* port, dirpath path, AUTH* auth) {
    CLIENT* client = connect_mount(host, port);
    if (client == NULL) {
        errx(1, "%s; start the server's mountd, or give its port with -m",
             clnt_spcreateerror(host));
    }
    client->cl_auth = auth;
    mountres3 result = {0};
    if (mountproc3_mnt_3(&path, &result, client) != RPC_SUCCESS) {
        errx(1, "%s", clnt_sperror(client, "MOUNT"));
    }
    if (result.fhs_status != MNT3_OK) {
        errx(1, "cannot mount %s (MOUNT status %u); check the server's exports", path,
             result.fhs_status);
    }
    mountproc3_umnt_3(&path, NULL, client); /* The handle stays good. */
    clnt_destroy(client);
    const mountres3_ok* info = &result.mountres3_u.mountinfo;
    free(info->auth_flavors.auth_flavors_val);
    return (nfs_fh3){{info->fhandle.fhandle3_len, info->fhandle.fhandle3_val}};
}

static LOOKUP3resok look_up(CLIENT* nfs, diropargs3 where) {
    LOOKUP3res result = {0};
    check("LOOKUP", nfs, nfsproc3_lookup_3(&(LOOKUP3args){where}, &result, nfs), &result.status);
    return result.LOOKUP3res_u.resok;
}

static void download(CLIENT* nfs, diropargs3 where, count3 chunk, const char* path) {
    READ3args call = {look_up(nfs, where).object, 0, chunk};
    FILE* local = NULL;
    for (bool_t eof = FALSE; !eof;) {
        /* The server writes straight into the buffer, and XDR finds the data already there. */
        READ3res result = {0};
        READ3resok* reply = &result.READ3res_u.resok;
        reply->data.data_val = buffer;
        if (clnt_rdma_set_destination(nfs, buffer, chunk) < 0) {
            errx(1, "%s", xprtrdma_last_error());
        }
        check("READ", nfs, nfsproc3_read_3(&call, &result, nfs), &result.status);

        /* A short READ is not the end of the file: only eof says that. */
        eof = reply->eof;
        if (reply->count != reply->data.data_len || (reply->count == 0 && !eof)) {
            errx(1, "READ failed: the server's count makes no sense");
        }
        /* Opened late, so that a source that cannot be read costs nobody their old file. */
        if (local == NULL) {
            local = fopen(path, "wb");
        }
        if (local == NULL || fwrite(buffer, 1, reply->count, local) != reply->count) {
            err(1, "cannot write %s", path);
        }
        call.offset += reply->count;
    }
    if (fflush(local) != 0 || (fsync(fileno(local)) != 0 && errno != EINVAL) ||
        fclose(local) != 0) {
        err(1, "cannot write %s", path);
    }
    xdr_free((xdrproc_t)xdr_nfs_fh3, &call.file);
}

/* Writes all of `local`. False if the server restarted meanwhile, and so may have lost some. */
static bool_t send_all(CLIENT* nfs, nfs_fh3 file, count3 chunk, FILE* local, const char* path) {
    writeverf3 verifier = {0};
    offset3 offset = 0;
    for (count3 length; (length = (count3)fread(buffer, 1, chunk, local)) != 0;) {
        /* The server may take less than it is given. */
        for (count3 done = 0; done < length;) {
            WRITE3args call = {
                file, offset, length - done, UNSTABLE, {length - done, buffer + done}};
            WRITE3res result = {0};
            const WRITE3resok* reply = &result.WRITE3res_u.resok;
            check("WRITE", nfs, nfsproc3_write_3(&call, &result, nfs), &result.status);
            if (reply->count == 0 || reply->count > call.count) {
                errx(1, "WRITE failed: the server's count makes no sense");
            }
            if (offset != 0 && memcmp(verifier, reply->verf, sizeof verifier) != 0) {
                return FALSE;
            }
            memcpy(verifier, reply->verf, sizeof verifier);
            done += reply->count;
            offset += reply->count;
        }
    }
    if (ferror(local)) {
        err(1, "cannot read %s", path);
    }
    COMMIT3res result = {0};
    check("COMMIT", nfs, nfsproc3_commit_3(&(COMMIT3args){file, 0, 0}, &result, nfs),
          &result.status);
    return offset == 0 || memcmp(verifier, result.COMMIT3res_u.resok.verf, sizeof verifier) == 0;
}

static void upload(CLIENT* nfs, diropargs3 where, count3 chunk, const char* path) {
    /* Tried before the server's file is emptied: a directory opens, but cannot be read. */
    FILE* local = fopen(path, "rb");
    if (local == NULL || (ungetc(getc(local), local) == EOF && ferror(local))) {
        err(1, "cannot read %s", path);
    }
    CREATE3args call = {where, {UNCHECKED, {{.mode = {TRUE, {0644}}, .size = {TRUE, {0}}}}}};
    CREATE3res created = {0};
    check("CREATE", nfs, nfsproc3_create_3(&call, &created, nfs), &created.status);
    xdr_free((xdrproc_t)xdr_CREATE3res, &created);

    /* CREATE need not return the handle. */
    nfs_fh3 file = look_up(nfs, where).object;
    for (int tries = 1; !send_all(nfs, file, chunk, local, path); ++tries) {
        if (tries == 3 || fseek(local, 0, SEEK_SET) != 0) {
            errx(1, "the server restarted and may have lost part of %s; copy it again", path);
        }
    }
    fclose(local);
    xdr_free((xdrproc_t)xdr_nfs_fh3, &file);
}

static void usage(void) {
    errx(2,
         "usage: nfs_copy [-o OPTIONS] [-m MOUNT_PORT] FROM TO, where one is nfs://host/dir/file");
}

int main(int argc, char** argv) {
    const char* options = NULL;
    const char* mount_port = NULL;
    for (int flag; (flag = getopt(argc, argv, "o:m:")) != -1;) {
        if (flag == '?') {
            usage();
        }
        *(flag == 'o' ? &options : &mount_port) = optarg;
    }
    if (argc - optind != 2) {
        usage();
    }
    const int downloading = strncasecmp(argv[optind], "nfs://", 6) == 0;
    char* url = argv[optind + !downloading];
    const char* path = argv[optind + downloading];

    /* The server is HOST[:PORT], and an IPv6 host is in brackets. */
    char server[256];
    char host[256];
    char directory[MNTPATHLEN + 1];
    int length = 0;
    char* name = strrchr(url, '/');
    if (strncasecmp(url, "nfs://", 6) != 0 || strncasecmp(path, "nfs://", 6) == 0 ||
        sscanf(url + 6, "%255[^/]%n", server, &length) != 1 || url[6 + length] != '/' ||
        name[1] == '\0' || name - (url + 6 + length) > MNTPATHLEN ||
        (sscanf(server, "[%255[^]]", host) != 1 && sscanf(server, "%255[^:]", host) != 1)) {
        usage();
    }
    if (strchr(url, '?') != NULL) {
        errx(2, "a URL takes no query here: give options with -o, and run as the user you mean");
    }
    *name++ = '\0';
    snprintf(directory, sizeof directory, "%s", url[6 + length] == '/' ? url + 6 + length : "/");

    CLIENT* nfs = clnt_rdma_create(server, NFS_PROGRAM, NFS_V3, options);
    if (nfs == NULL) {
        errx(1, "%s", xprtrdma_last_error());
    }
    AUTH* auth = nfs->cl_auth = authunix_create_default();
    if (auth == NULL) {
        errx(1, "%s", clnt_spcreateerror("cannot make credentials"));
    }
    diropargs3 where = {mount_directory(host, mount_port, directory, auth), name};

    FSINFO3res info = {0};
    check("FSINFO", nfs, nfsproc3_fsinfo_3(&(FSINFO3args){where.dir}, &info, nfs), &info.status);
    struct xprtrdma_status status = {.size = sizeof status};
    xprtrdma_get_status(clnt_rdma_transport(nfs), XPRTRDMA_ALL, &status);
    count3 chunk = downloading ? info.FSINFO3res_u.resok.rtmax : info.FSINFO3res_u.resok.wtmax;
    chunk = MIN(MIN(chunk, status.max_payload), (count3)sizeof buffer);
    if (chunk == 0) {
        errx(1, "FSINFO failed: the server allows no data in a call");
    }
    (downloading ? download : upload)(nfs, where, chunk, path);
    warnx("copied with strategy %s on %s", status.strategy, status.device);

    xdr_free((xdrproc_t)xdr_nfs_fh3, &where.dir);
    clnt_destroy(nfs);
    auth_destroy(auth);
    return 0;
}
