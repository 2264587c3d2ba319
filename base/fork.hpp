#pragma once

// What fork() does to the library.
//
// A child shares its parent's sockets, queue pairs and epoll sets. It would disturb them even by
// running their destructors, and their locks may be held by threads that did not come along. So a
// child never touches such objects: it leaves them allocated, and makes new ones when it needs
// them.
//
// What the whole process shares is either changed under a ForkLock or needs no lock. That includes
// the first use of a function's static variable, for which the compiler takes a lock of its own.

#include <atomic>
#include <cstdint>
#include <functional>

#include "base/cancellation.hpp"
#include "base/list.hpp"

namespace xprtrdma {

/// No thread can fork while a ForkLock exists, so a child never sees a half-made change to what the
/// lock guards. ForkLocks nest, and the thread that holds one cannot be cancelled.
class ForkLock : Immovable {
public:
    ForkLock() noexcept;
    ~ForkLock();

private:
    /// Runs as the library is loaded, before the program's own static constructors.
    [[gnu::constructor(101)]] static void install_handlers() noexcept;

    CancelGuard no_cancel_;
};

/// Tells whether an object was made by this process or inherited, with no system call.
class ForkGuard {
public:
    [[nodiscard]] bool inherited() const noexcept {
        return generation_.load(std::memory_order_acquire) !=
               current_generation.load(std::memory_order_relaxed);
    }

    /// In a child, has one thread run `renew`, after which the object counts as the child's own.
    /// If `renew` throws, the next call tries again.
    template <typename Renew>
    void renew_if_inherited(Renew renew) {
        if (inherited()) {
            const ForkLock lock;
            if (inherited()) {
                renew();
                generation_.store(current_generation, std::memory_order_release);
            }
        }
    }

private:
    friend class ForkLock;
    /// How many forks lie between the first process and this one.
    static std::atomic<unsigned> current_generation;
    std::atomic<unsigned> generation_ = current_generation.load();
};

/// What becomes of a descriptor in a child.
enum class InChild : unsigned char {
    /// A copy would keep the parent's connection alive after the parent had ended it.
    closed,
    kept,
};

/// Applies an InChild rule to a descriptor. Destroy it before closing the descriptor. For one that
/// can keep a connection alive, hold a ForkLock from opening it until this is made.
class ForkRule : public Linked, Immovable {
public:
    ForkRule(int fd, InChild rule) noexcept;
    ~ForkRule();

private:
    friend class ForkLock;
    void apply() const noexcept;

    int fd_;
    InChild rule_;
    ForkGuard guard_;
};

/// Marks the open file behind a descriptor, which must be one that sends no signal for I/O, such as
/// an eventfd. Throws Error.
void mark_as_ours(int fd);
/// Whether a descriptor is still a marked file. A child may have closed all that it inherited, and
/// have opened files of its own under the same numbers.
bool is_ours(int fd) noexcept;

/// A number that another process is unlikely to draw. It may be called as fork() returns.
std::uint32_t random_word() noexcept;

/// Runs a function in every descendant process as fork() returns there, after the ForkRules, for as
/// long as this object lives. The child has only one thread then, and other libraries' locks may be
/// held for good. So the function calls only the C library, and uses a descriptor only if that
/// is_ours().
class AfterFork : public Linked, Immovable {
public:
    explicit AfterFork(std::function<void()> run) noexcept;
    ~AfterFork();

private:
    friend class ForkLock;
    std::function<void()> run_;
};

}  // namespace xprtrdma
