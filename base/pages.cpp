#include "base/pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <new>

namespace xprtrdma {

std::size_t page_size() noexcept {
    // Initialising it at first use would take a lock, which a child process might find held.
    static constinit std::atomic<std::size_t> known = 0;
    std::size_t size = known.load(std::memory_order_relaxed);
    if (size == 0) {
        size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
        known.store(size, std::memory_order_relaxed);
    }
    return size;
}

bool is_inaccessible(Bytes memory) noexcept {
    // Not /proc/self, whose list is empty once the first thread has exited.
    std::FILE* const maps = std::fopen("/proc/thread-self/maps", "re");
    if (maps == nullptr) {
        return false;
    }
    std::uint64_t unchecked = address_of(memory.data());
    const std::uint64_t end = unchecked + memory.size();
    std::uint64_t from = 0;
    std::uint64_t to = 0;
    char read = 0;
    char write = 0;
    // The mappings are listed in order of their addresses.
    while (unchecked < end &&
           std::fscanf(maps, "%" SCNx64 "-%" SCNx64 " %c%c%*[^\n]", &from, &to, &read, &write) ==
               4 &&
           from <= unchecked) {
        if (to > unchecked && read == 'r' && write == 'w') {
            unchecked = to;
        }
    }
    const bool found = unchecked < end && std::ferror(maps) == 0;
    (void)std::fclose(maps);
    return found;
}

Pages::Pages(std::size_t length) {
    length = round_up(length, page_size());
    void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
        throw std::bad_alloc();
    }
    memory_ = {static_cast<std::byte*>(start), length};
}

Pages::~Pages() {
    if (!memory_.empty()) {
        munmap(memory_.data(), memory_.size());
    }
}

}  // namespace xprtrdma
