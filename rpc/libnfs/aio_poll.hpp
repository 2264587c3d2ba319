#pragma once

#include <linux/aio_abi.h>

#include "base/immovable.hpp"

namespace xprtrdma::libnfs {

/// A Linux AIO poll, with which the kernel signals an eventfd when another descriptor is readable.
///
/// The kernel takes some 30 ms to destroy an AIO context. So the process keeps those that it has
/// finished with, for later polls, and never has more than it once used together.
class AioPoll : Immovable {
public:
    AioPoll(int watched, int eventfd) noexcept;
    ~AioPoll() { stop(); }

    /// Starts a poll, unless the last is unfinished. False if the kernel refuses, now or earlier.
    bool arm() noexcept;
    /// Whether the last poll is known to have finished. It makes no system call.
    [[nodiscard]] bool fired() const noexcept;
    /// Whether it is known not to have. This makes none either.
    [[nodiscard]] bool waiting() const noexcept {
        return polling_ && ring() != nullptr && !fired();
    }

private:
    struct Ring;
    [[nodiscard]] Ring* ring() const noexcept;
    bool collect(long seconds) noexcept;
    void stop() noexcept;

    /// 0 once the kernel has refused.
    aio_context_t context_;
    /// The kernel knows a poll by the address of this.
    iocb request_{};
    bool polling_ = false;
};

}  // namespace xprtrdma::libnfs
