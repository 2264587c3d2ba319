#pragma once

#include <atomic>

namespace xprtrdma {

/// Remembers which process made an object, with no system call to check it. A child shares its
/// parent's sockets, queue pairs and epoll set, and would disturb them even by closing them.
class ForkGuard {
public:
    ForkGuard();
    [[nodiscard]] bool here() const noexcept {
        return forks_ == forks.load(std::memory_order_relaxed);
    }

private:
    static std::atomic<unsigned> forks;
    unsigned forks_;
};

}  // namespace xprtrdma
