#include "base/fork.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/random.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <mutex>
#include <tuple>

#include "base/early_atfork.hpp"
#include "base/fault.hpp"

namespace xprtrdma {
namespace {

std::mutex fork_mutex;
thread_local unsigned fork_locks_held = 0;

void lock_out_fork() noexcept {
    if (fork_locks_held++ == 0) {
        fork_mutex.lock();
    }
}

void allow_fork() noexcept {
    if (--fork_locks_held == 0) {
        fork_mutex.unlock();
    }
}

template <typename Object>
List<Object>& registered() noexcept {
    // Its destructor does nothing, so threads may go on using it while the process exits.
    static List<Object> objects;
    return objects;
}

}  // namespace

std::atomic<unsigned> ForkGuard::current_generation;

void ForkLock::install_handlers() noexcept {
    early_atfork(lock_out_fork, allow_fork, [] {
        // fork() must not be a cancellation point, and the child inherits any pending cancellation.
        const CancelGuard no_cancel;
        ++ForkGuard::current_generation;
        for (const ForkRule& rule : registered<ForkRule>()) {
            rule.apply();
        }
        registered<ForkRule>().clear();
        for (const AfterFork& each : registered<AfterFork>()) {
            each.run_();
        }
        allow_fork();
    });
}

ForkLock::ForkLock() noexcept {
    lock_out_fork();
}

ForkLock::~ForkLock() {
    allow_fork();
}

ForkRule::ForkRule(int fd, InChild rule) noexcept : fd_(fd), rule_(rule) {
    const ForkLock lock;
    registered<ForkRule>().push_back(*this);
}

ForkRule::~ForkRule() {
    const ForkLock lock;
    if (!guard_.inherited()) {
        registered<ForkRule>().remove(*this);
    }
}

void ForkRule::apply() const noexcept {
    if (rule_ == InChild::closed) {
        close(fd_);
    }
}

// The mark is the file's F_SETSIG signal. It is one that cannot be handled, so no program would set
// it on a file of its own.
void mark_as_ours(int fd) {
    if (fcntl(fd, F_SETSIG, SIGSTOP) != 0) {
        throw Error(errno, "cannot mark a descriptor with F_SETSIG: %s", describe(errno));
    }
}

bool is_ours(int fd) noexcept {
    return fcntl(fd, F_GETSIG) == SIGSTOP;
}

std::uint32_t random_word() noexcept {
    // getrandom() fails only just after boot. The process id is then used instead.
    auto word = static_cast<std::uint32_t>(getpid()) << 16;
    std::ignore = getrandom(&word, sizeof word, GRND_NONBLOCK);
    return word;
}

AfterFork::AfterFork(std::function<void()> run) noexcept : run_(std::move(run)) {
    const ForkLock lock;
    registered<AfterFork>().push_back(*this);
}

AfterFork::~AfterFork() {
    const ForkLock lock;
    registered<AfterFork>().remove(*this);
}

}  // namespace xprtrdma
