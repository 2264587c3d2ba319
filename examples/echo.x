/* The protocol of echo_client and echo_server. Nothing in it is particular to RDMA. */

typedef opaque blob<1048576>;

program ECHO {
    version ECHO_V1 {
        blob ECHO_BACK(blob) = 1;
    } = 1;
} = 0x20049002;
