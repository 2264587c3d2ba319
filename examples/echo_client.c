/*
 * An rpcgen client, moved from TCP to RDMA by one line and its #include. It copies its input to its
 * output by way of echo_server:
 *
 *     echo_client HOST[:PORT] [OPTIONS]
 */
#include <err.h>
#include <stdio.h>

#include <xprtrdma/tirpc.h>

#include "echo.h"

static char buffer[1024 * 1024];

int main(int argc, char** argv) {
    if (argc < 2 || argc > 3) {
        errx(2, "usage: echo_client HOST[:PORT] [OPTIONS]");
    }
    /* TCP: CLIENT* client = clnt_create(argv[1], ECHO, ECHO_V1, "tcp"); */
    CLIENT* client = clnt_rdma_create(argv[1], ECHO, ECHO_V1, argv[2]);
    if (client == NULL) {
        errx(1, "%s",
             clnt_spcreateerror(argv[1])); /* xprtrdma_last_error() would add the remedy. */
    }
    for (size_t length; (length = fread(buffer, 1, sizeof buffer, stdin)) != 0;) {
        blob result = {0};
        if (echo_back_1(&(blob){(u_int)length, buffer}, &result, client) != RPC_SUCCESS) {
            errx(1, "%s", clnt_sperror(client, argv[1]));
        }
        if (fwrite(result.blob_val, 1, result.blob_len, stdout) != result.blob_len ||
            fflush(stdout) != 0) {
            err(1, "cannot write");
        }
        xdr_free((xdrproc_t)xdr_blob, &result);
    }
    if (ferror(stdin)) {
        err(1, "cannot read");
    }
    clnt_destroy(client);
    return 0;
}
