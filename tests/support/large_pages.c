/* Preloaded, this makes a program take pages for 64 KiB on any kernel: sysconf() says so, and
 * anonymous mappings start on such a boundary. That is enough for the tests whose device is a
 * model. tests/platforms/ppc64le runs them on a kernel that really has such pages. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum { large_page = 64 * 1024 };

long sysconf(int name) {
    const union {
        void* address;
        long (*function)(int);
    } next = {dlsym(RTLD_NEXT, "sysconf")};
    return name == _SC_PAGESIZE ? large_page : next.function(name);
}

/* The C library has mmap64() as a second name for what this replaces. */
void* mmap(void* at, size_t length, int protection, int flags, int fd, off_t offset) {
    if (at != NULL || (flags & MAP_ANONYMOUS) == 0 || length % large_page != 0) {
        return mmap64(at, length, protection, flags, fd, offset);
    }
    char* const wider = mmap64(NULL, length + large_page, protection, flags, fd, offset);
    if (wider == MAP_FAILED) {
        return MAP_FAILED;
    }
    const size_t before = -(uintptr_t)wider % large_page;
    if (before > 0) {
        munmap(wider, before);
    }
    munmap(wider + before + length, large_page - before);
    return wider + before;
}
