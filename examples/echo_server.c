/*
 * An rpcgen server, moved from TCP to RDMA by one line and its #include:
 *
 *     echo_server ADDRESS:PORT [OPTIONS]
 */
#include <err.h>
#include <stdio.h>

#include <xprtrdma/tirpc.h>

#include "echo.h"

/* rpcgen's dispatch routine, which its header leaves out. */
void echo_1(struct svc_req* request, SVCXPRT* xprt);

bool_t echo_back_1_svc(blob* argument, blob* result, struct svc_req* request) {
    (void)request;
    *result = *argument;
    *argument = (blob){0}; /* The bytes are freed once, with the result. */
    return TRUE;
}

int echo_1_freeresult(SVCXPRT* xprt, xdrproc_t routine, caddr_t result) {
    (void)xprt;
    xdr_free(routine, result);
    return TRUE;
}

int main(int argc, char** argv) {
    if (argc < 2 || argc > 3) {
        errx(2, "usage: echo_server ADDRESS:PORT [OPTIONS]");
    }
    /* TCP: SVCXPRT* xprt = svc_tp_create(echo_1, ECHO, ECHO_V1, getnetconfigent("tcp")); */
    SVCXPRT* xprt = svc_rdma_create(argv[1], argv[2]);
    if (xprt == NULL) {
        err(1, "cannot listen on %s", argv[1]); /* xprtrdma_last_error() would add the remedy. */
    }
    if (!svc_reg(xprt, ECHO, ECHO_V1, echo_1, NULL)) {
        errx(1, "cannot register the program");
    }
    printf("listening on port %u\n", xprt->xp_port);
    fflush(stdout);
    svc_run();
    return 1;
}
