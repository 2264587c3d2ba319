#pragma once

// Makes each allocation, or each new descriptor, of a piece of code fail in turn, whichever library
// asks for it.
//
// This replaces malloc and its kin for the whole program. So include it in only one of a program's
// files, and build that without a sanitizer. No other thread may allocate during a trial.

#include <fcntl.h>
#include <sys/resource.h>

#include <cerrno>
#include <cstddef>

namespace test {

/// While one of these lives, the allocation after the first `spared` fails.
class FailingAllocation {
public:
    /// With `and_all_later`, every allocation from that one on.
    explicit FailingAllocation(long spared, bool and_all_later = false) {
        left = spared;
        lasting = and_all_later;
        failed = false;
    }
    FailingAllocation(const FailingAllocation&) = delete;
    ~FailingAllocation() { left = -1; }

    /// Whether the code got as far as that allocation.
    [[nodiscard]] static bool struck() { return failed; }
    /// How many blocks the process holds, at any time.
    [[nodiscard]] static long live_blocks() { return live; }

    /// For the replacements below.
    template <typename Allocate>
    static void* allocate(Allocate real, long blocks = 1) {
        if (left == 0) {
            left = lasting ? 0 : -1;
            failed = true;
            errno = ENOMEM;
            return nullptr;
        }
        left -= left > 0 ? 1 : 0;
        void* const block = real();
        live += block != nullptr ? blocks : 0;
        return block;
    }
    static void note_freed() { --live; }

private:
    static inline long left = -1;
    static inline long live = 0;
    static inline bool lasting = false;
    static inline bool failed = false;
};

/// While one of these lives, the process can open only `spare` more descriptors.
class FewDescriptors {
public:
    explicit FewDescriptors(long spare) {
        int limit = 0;
        while (fcntl(limit, F_GETFD) >= 0 || spare-- > 0) {
            ++limit;
        }
        getrlimit(RLIMIT_NOFILE, &before_);
        const rlimit lowered{static_cast<rlim_t>(limit), before_.rlim_max};
        setrlimit(RLIMIT_NOFILE, &lowered);
    }
    FewDescriptors(const FewDescriptors&) = delete;
    ~FewDescriptors() { setrlimit(RLIMIT_NOFILE, &before_); }

private:
    rlimit before_{};
};

}  // namespace test

extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t count, std::size_t size);
void* __libc_realloc(void* old, std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);
void __libc_free(void* block);

#pragma GCC visibility push(default)
void* malloc(std::size_t size) noexcept {
    return test::FailingAllocation::allocate([&] { return __libc_malloc(size); });
}
void* calloc(std::size_t count, std::size_t size) noexcept {
    return test::FailingAllocation::allocate([&] { return __libc_calloc(count, size); });
}
void* realloc(void* old, std::size_t size) noexcept {
    return test::FailingAllocation::allocate([&] { return __libc_realloc(old, size); },
                                             old == nullptr ? 1 : 0);
}
void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
    return test::FailingAllocation::allocate([&] { return __libc_memalign(alignment, size); });
}
void* memalign(std::size_t alignment, std::size_t size) noexcept {
    return aligned_alloc(alignment, size);
}
int posix_memalign(void** block, std::size_t alignment, std::size_t size) noexcept {
    *block = aligned_alloc(alignment, size);
    return *block != nullptr ? 0 : ENOMEM;
}
void free(void* block) noexcept {
    if (block != nullptr) {
        test::FailingAllocation::note_freed();
    }
    __libc_free(block);
}
#pragma GCC visibility pop
}
