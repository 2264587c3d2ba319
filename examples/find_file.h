/* How the examples that read one file get its handle. */
#ifndef FIND_FILE_H
#define FIND_FILE_H

#include <err.h>

#include "nfs3.h"

/* MOUNT runs over TCP. Linux's mountd gives out a file's handle as it does a directory's. */
static inline nfs_fh3 find_file(const char* host, dirpath path, AUTH* auth) {
    static mountres3 result;
    CLIENT* client = clnt_create(host, MOUNT_PROGRAM, MOUNT_V3, "tcp");
    if (client == NULL) {
        errx(1, "%s", clnt_spcreateerror(host));
    }
    client->cl_auth = auth;
    if (mountproc3_mnt_3(&path, &result, client) != RPC_SUCCESS || result.fhs_status != MNT3_OK) {
        errx(1, "cannot mount %s; check the name and the server's exports", path);
    }
    mountproc3_umnt_3(&path, NULL, client); /* The handle stays good. */
    clnt_destroy(client);
    const fhandle3* handle = &result.mountres3_u.mountinfo.fhandle;
    const nfs_fh3 file = {{handle->fhandle3_len, handle->fhandle3_val}};
    return file;
}

#endif
