/*
 * Preloaded under callgrind with --collect-atstart=no, this has it count only the instructions that
 * a thread runs while it holds a mutex.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <valgrind/callgrind.h>

#define EXPORTED __attribute__((visibility("default")))

typedef int (*mutex_fn)(pthread_mutex_t*);

static __thread unsigned held __attribute__((tls_model("initial-exec")));

static mutex_fn find(const char* name) {
    const union {
        void* found;
        mutex_fn function;
    } symbol = {dlsym(RTLD_NEXT, name)};
    return symbol.function;
}

EXPORTED int pthread_mutex_lock(pthread_mutex_t* mutex) {
    static mutex_fn real;
    real = real != NULL ? real : find("pthread_mutex_lock");
    const int result = real(mutex);
    if (held++ == 0) {
        CALLGRIND_TOGGLE_COLLECT;
    }
    return result;
}

EXPORTED int pthread_mutex_unlock(pthread_mutex_t* mutex) {
    static mutex_fn real;
    /* One that was taken by pthread_mutex_trylock has not been counted. */
    if (held > 0 && --held == 0) {
        CALLGRIND_TOGGLE_COLLECT;
    }
    real = real != NULL ? real : find("pthread_mutex_unlock");
    return real(mutex);
}
