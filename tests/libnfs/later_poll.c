/* Preloaded after the launcher's library, it says at exit whether a call to poll() reaches it. */
#include <dlfcn.h>
#include <poll.h>
#include <stdio.h>

typedef int (*poll_fn)(struct pollfd*, nfds_t, int);

/* The kernel ignores a negative descriptor. */
static const int marker = -7;

static poll_fn find(void* where) {
    const union {
        void* found;
        poll_fn function;
    } symbol = {dlsym(where, "poll")};
    return symbol.function;
}

__attribute__((visibility("default"))) int later_poll(struct pollfd* waits, nfds_t count,
                                                      int timeout_ms) __asm__("poll");

int later_poll(struct pollfd* waits, nfds_t count, int timeout_ms) {
    return count == 1 && waits->fd == marker ? 1 : find(RTLD_NEXT)(waits, count, timeout_ms);
}

__attribute__((destructor)) static void report(void) {
    struct pollfd wait = {marker, POLLIN, 0};
    printf("later poll: %s\n", find(RTLD_DEFAULT)(&wait, 1, 0) == 1 ? "reached" : "bypassed");
}
