#pragma once

#include <algorithm>
#include <atomic>

#include "base/fork.hpp"
#include "base/timer.hpp"

namespace xprtrdma::mr {

class Quota;

/// The limit on locked memory (`ulimit -l`), which all the transports of a process share.
///
/// A transport runs only when its owner runs it, so an idle one cannot be asked to give memory
/// back. Two rules make up for that:
///
/// - A transport that falls idle while the process is crowded() frees its spare buffers first.
/// - A transport that cannot pin what its only call needs makes a claim(). Until it has the memory,
///   the others pin nothing more for their calls, and free buffers as those calls end.
///
/// Any thread may call any member. Only pinning and waiting write to this object.
class LockedMemory : Immovable {
public:
    /// One transport, as the others see it.
    class User : public Linked, Immovable {
    public:
        User(LockedMemory& process, const Quota& quota) noexcept;
        ~User();

        /// Whether it has calls in flight, and so will be run again.
        void set_busy(bool busy) noexcept { busy_.store(busy, std::memory_order_relaxed); }
        /// How much the other transports that are busy hold, and will give back.
        [[nodiscard]] std::size_t returnable_by_others() const noexcept;

    private:
        LockedMemory& process_;
        const Quota& quota_;
        std::atomic<bool> busy_ = false;
    };

    /// The one for this process. Tests make their own, with another limit and clock.
    static LockedMemory& of_process() noexcept;
    virtual ~LockedMemory() = default;

    /// In bytes; SIZE_MAX if there is none. It takes a system call, since the limit can change.
    /// A privileged process has none, unless the kernel has shown otherwise by refusing it.
    std::size_t read_limit() noexcept;
    void note_refusal() noexcept { refused_ = true; }

    void add(std::size_t size, bool for_application) noexcept {
        (for_application ? application_ : library_) += size;
    }
    void remove(std::size_t size, bool for_application) noexcept {
        (for_application ? application_ : library_) -= size;
    }
    /// Whether `size` more bytes fit, once `returned` bytes have been unpinned.
    [[nodiscard]] bool has_room(std::size_t size, std::size_t returned = 0) noexcept {
        const std::size_t wanted = application_ + library_ + size;
        return wanted - std::min(returned, wanted) <= read_limit();
    }
    /// What the application and the libnfs front end have registered.
    [[nodiscard]] std::size_t registered() const noexcept { return application_; }
    /// Whether the library holds over a quarter of what the application's own memory leaves.
    [[nodiscard]] bool crowded() const noexcept {
        return library_ > 0 && application_ + 4 * library_ > limit_;
    }

    /// Claims the next free memory, unless somebody else has. True if the claim is this quota's.
    /// It lapses unless it is repeated within 50 ms.
    bool claim(const Quota& quota) noexcept;
    void withdraw_claim(const Quota& quota) noexcept;
    [[nodiscard]] bool claimed_by_another(const Quota& quota) noexcept {
        const Quota* const claimant = claimant_;
        return claimant != nullptr && claimant != &quota && !drop_lapsed_claim();
    }

private:
    [[nodiscard]] virtual std::size_t ask_limit() const noexcept;
    [[nodiscard]] virtual bool privileged() const noexcept;
    [[nodiscard]] virtual Time now() const noexcept { return std::chrono::steady_clock::now(); }
    bool drop_lapsed_claim() noexcept;

    std::atomic<std::size_t> limit_ = SIZE_MAX;
    std::atomic<bool> refused_ = false;
    std::atomic<std::size_t> application_ = 0;
    std::atomic<std::size_t> library_ = 0;
    std::atomic<const Quota*> claimant_ = nullptr;
    std::atomic<Time> claimed_until_{};
    /// Under a ForkLock.
    List<User> users_;
    ForkGuard fork_guard_;
};

}  // namespace xprtrdma::mr
