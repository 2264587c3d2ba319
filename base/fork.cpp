#include "base/fork.hpp"

#include <pthread.h>

#include <new>

namespace xprtrdma {

std::atomic<unsigned> ForkGuard::forks;

ForkGuard::ForkGuard() : forks_(forks) {
    static const int failed = pthread_atfork(nullptr, nullptr, [] { ++forks; });
    if (failed != 0) {
        throw std::bad_alloc();
    }
}

}  // namespace xprtrdma
