#pragma once

#include <unistd.h>

#include <utility>

#include "base/cancellation.hpp"

namespace xprtrdma {

/// Owns a file descriptor.
class Descriptor {
public:
    Descriptor() = default;
    explicit Descriptor(int fd) noexcept : fd_(fd) {}
    Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
    Descriptor& operator=(Descriptor&& other) noexcept {
        std::swap(fd_, other.fd_);
        return *this;
    }
    ~Descriptor() { reset(); }

    void reset() noexcept {
        if (fd_ >= 0) {
            const CancelGuard no_cancel;
            ::close(std::exchange(fd_, -1));
        }
    }
    /// Leaves it open, for another owner.
    void release() noexcept { fd_ = -1; }
    [[nodiscard]] int get() const noexcept { return fd_; }
    explicit operator bool() const noexcept { return fd_ >= 0; }

private:
    int fd_ = -1;
};

}  // namespace xprtrdma
