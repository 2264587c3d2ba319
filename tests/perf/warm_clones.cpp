// Two clones make warm calls on registered memory, one after the other and each on its own thread.
// It prints how many mutexes those calls locked, and the address of a mark. A thread writes the
// mark's first byte before its calls and its second after them, for a trace of memory accesses.
// Usage: warm_clones SERVER OPTIONS

#include <arpa/inet.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "xprtrdma/xprtrdma.h"

namespace {

constexpr std::uint32_t size = 16 * 1024;

struct alignas(4096) Memory {
    std::array<std::array<char, size>, 2> blocks;
} memory;
alignas(64) std::array<volatile char, 64> mark;
thread_local unsigned locks = 0;

void check(bool good) {
    if (!good) {
        (void)std::fprintf(stderr, "warm_clones: a step failed: %s\n", xprtrdma_last_error());
        std::_Exit(1);
    }
}

/// A READ and a WRITE of NFSv3, as rpcbench's server takes them.
void exchange(xprtrdma_transport* transport, std::array<char, size>& block) {
    for (const std::uint32_t procedure : {6U, 7U}) {
        std::array<std::uint32_t, 18> words{xprtrdma_next_xid(transport),
                                            0,
                                            2,
                                            100003,
                                            3,
                                            procedure,
                                            0,
                                            0,
                                            0,
                                            0,
                                            8,
                                            0,
                                            0,
                                            0,
                                            0,
                                            size,
                                            0,
                                            size};
        std::ranges::transform(words, words.begin(), htonl);
        const bool writes = procedure == 7;
        const std::array<iovec, 2> parts{
            {{words.data(), writes ? 72U : 64U}, {block.data(), size}}};
        bool ended = false;
        const auto done = [](void* flag, const xprtrdma_reply* reply) {
            check(reply->error == 0 && reply->results > 0);
            *static_cast<bool*>(flag) = true;
        };
        const xprtrdma_call call{
            sizeof call, parts.data(), writes ? 2U : 1U, &parts[1], 1, 60'000, 0, done, &ended};
        check(xprtrdma_submit(transport, &call) == 0);
        while (!ended) {
            check(xprtrdma_process(transport, -1) >= 0);
        }
    }
}

}  // namespace

extern "C" __attribute__((visibility("default"))) int pthread_mutex_lock(pthread_mutex_t* mutex) {
    static auto* const real =
        reinterpret_cast<int (*)(pthread_mutex_t*)>(dlsym(RTLD_NEXT, "pthread_mutex_lock"));
    ++locks;
    return real(mutex);
}

int main(int argc, char** argv) {
    check(argc == 3);
    xprtrdma_transport* const original = xprtrdma_open(argv[1], argv[2]);
    check(original != nullptr && xprtrdma_register(original, &memory, sizeof memory) == 0);
    const auto measure = [](xprtrdma_transport* transport, std::array<char, size>& block) {
        const unsigned cold = locks;
        for (int round = 0; round < 40; ++round) {
            exchange(transport, block);
        }
        const unsigned warm = locks;
        mark[0] = 1;
        for (int round = 0; round < 40; ++round) {
            exchange(transport, block);
        }
        mark[1] = 1;
        std::printf("%u %u\n", warm - cold, locks - warm);
    };
    std::printf("%p\n", static_cast<volatile void*>(mark.data()));
    // The original is one of the two, since what they share was allocated beside its own memory.
    xprtrdma_transport* clone = nullptr;
    std::thread([&] {
        clone = xprtrdma_clone(original);
        check(clone != nullptr);
        measure(clone, memory.blocks[1]);
    }).join();
    measure(original, memory.blocks[0]);
    xprtrdma_close(clone);
    xprtrdma_close(original);
}
