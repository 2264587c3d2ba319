#pragma once

#include <atomic>
#include <cstdint>

#include "base/fork.hpp"

namespace xprtrdma::libnfs {

/// The counter from which libnfs numbers a context's calls.
///
/// A child process has to go on from another number, or a server would take its calls for resends
/// of its parent's. That also tells the child's own calls from those that the parent had begun.
class Xids : Immovable {
public:
    /// `next` is libnfs's counter, or null if that was not found.
    explicit Xids(std::uint32_t* next) noexcept : next_(next) {}

    [[nodiscard]] std::uint32_t* next() const noexcept { return next_; }

    /// In a child, as fork() returns. False if the child cannot have numbers of its own.
    bool after_fork() noexcept {
        if (next_ == nullptr) {
            return false;
        }
        // The jump is at least 2^28 and well under 2^32, so the child's XIDs stay clear of the
        // parent's recent ones even though the counter wraps.
        first_own_ = *next_ += (1U << 28) + random_word() / 2;
        forked_ = true;
        return true;
    }

    /// Whether an ancestor of this process made the call with this XID.
    bool inherited(std::uint32_t xid) noexcept {
        if (!forked_) {
            return false;
        }
        const std::uint32_t next = std::atomic_ref(*next_).load(std::memory_order_relaxed);
        const std::uint32_t place = xid - first_own_;
        const bool own = place < next - first_own_;
        // After 2^30 calls of the child's own, none of the parent's is left. The check ends then,
        // before the counter can wrap around to the parent's XIDs.
        forked_ = !own || place < 1U << 30;
        return !own;
    }

private:
    std::uint32_t* next_;
    std::uint32_t first_own_ = 0;
    bool forked_ = false;
};

}  // namespace xprtrdma::libnfs
