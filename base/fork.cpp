#include "base/fork.hpp"

#include <pthread.h>

#include <new>

namespace xprtrdma::rpc {

std::atomic<unsigned> Birthplace::forks;

Birthplace::Birthplace() : forks_(forks) {
    static const int failed = pthread_atfork(nullptr, nullptr, [] { ++forks; });
    if (failed != 0) {
        throw std::bad_alloc();
    }
}

}  // namespace xprtrdma::rpc
