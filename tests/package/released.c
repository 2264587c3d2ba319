/*
 * A program that passes every sized struct, for building against the headers of a release:
 *
 *     released HOST:PORT      where echo_server listens, with provider=iwarp
 *
 * Each struct ends where its page does, so a library that reads or writes beyond it crashes.
 */
#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <xprtrdma/xprtrdma.h>

enum { ECHO = 0x20049002, UNUSED_PROGRAM = 0x20049003 };

static void* before_a_guard_page(size_t size) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char* pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE) != 0) {
        err(1, "cannot map memory");
    }
    return pages + page - size;
}

static void check(int result) {
    if (result < 0) {
        errx(1, "%s", xprtrdma_last_error());
    }
}

static void done(void* context, const struct xprtrdma_reply* reply) {
    *(int*)context = 1;
    printf("error %d, results at %zu, %zu bytes\n", reply->error, reply->results, reply->length);
}

int main(int argc, char** argv) {
    struct xprtrdma_procedure* procedures = before_a_guard_page(2 * sizeof *procedures);
    for (uint32_t i = 0; i < 2; ++i) {
        procedures[i] = (struct xprtrdma_procedure){.size = sizeof *procedures, .number = i};
    }
    check(xprtrdma_declare(UNUSED_PROGRAM, 1, procedures, 2));

    struct xprtrdma_transport* transport = xprtrdma_open(argv[argc - 1], "provider=iwarp");
    check(transport != NULL ? 0 : -1);
    uint32_t null_call[10] = {htonl(xprtrdma_next_xid(transport)), 0, htonl(2), htonl(ECHO),
                              htonl(1)};
    const struct iovec message = {null_call, sizeof null_call};
    int ended = 0;
    struct xprtrdma_call* call = before_a_guard_page(sizeof *call);
    *call = (struct xprtrdma_call){.size = sizeof *call,
                                   .message = &message,
                                   .message_count = 1,
                                   .timeout_ms = 60000,
                                   .done = done,
                                   .context = &ended};
    check(xprtrdma_submit(transport, call));
    while (!ended) {
        check(xprtrdma_process(transport, -1));
    }

    struct xprtrdma_status* status = before_a_guard_page(sizeof *status);
    status->size = sizeof *status;
    check(xprtrdma_get_status(transport, XPRTRDMA_ALL, status));
    printf("%s, %s, %u up\n", status->provider, status->strategy, status->connected);
    xprtrdma_close(transport);
    return 0;
}
