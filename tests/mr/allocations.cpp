#include "tests/mr/allocations.hpp"

#include <sys/mman.h>

#include <new>

using namespace allocations;

// The linker sends the library's calls here; see CMakeLists.txt.
extern "C" {
void* __real__Znwm(std::size_t size);
void* __real__Znam(std::size_t size);
void __real__ZdlPv(void* block);
void __real__ZdaPv(void* block);
void* __real_mmap(void* at, std::size_t length, int protection, int flags, int fd, off_t offset);
int __real_munmap(void* at, std::size_t length);

void* __wrap__Znwm(std::size_t size) {
    return may_allocate() ? (++heap_blocks, __real__Znwm(size)) : throw std::bad_alloc();
}
void* __wrap__Znam(std::size_t size) {
    return may_allocate() ? (++heap_blocks, __real__Znam(size)) : throw std::bad_alloc();
}
void __wrap__ZdlPv(void* block) {
    heap_blocks -= block != nullptr ? 1 : 0;
    __real__ZdlPv(block);
}
void __wrap__ZdlPvm(void* block, std::size_t /*size*/) {
    __wrap__ZdlPv(block);
}
void __wrap__ZdaPv(void* block) {
    heap_blocks -= block != nullptr ? 1 : 0;
    __real__ZdaPv(block);
}
void* __wrap_mmap(void* at, std::size_t length, int protection, int flags, int fd, off_t offset) {
    return may_allocate() ? (++mappings, __real_mmap(at, length, protection, flags, fd, offset))
                          : MAP_FAILED;
}
int __wrap_munmap(void* at, std::size_t length) {
    --mappings;
    return __real_munmap(at, length);
}
}
