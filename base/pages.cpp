#include "base/pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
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
