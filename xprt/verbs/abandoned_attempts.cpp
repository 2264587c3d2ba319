#include "xprt/verbs/abandoned_attempts.hpp"

#include <list>

namespace xprtrdma::xprt::verbs {
namespace {

struct Attempts {
    ForkGuard fork_guard;
    std::list<AbandonedAttempt> list;
};

/// Under a ForkLock. It is never freed, and a child leaves its parent's alone.
Attempts* attempts = nullptr;

bool has_own_attempts() noexcept {
    return attempts != nullptr && !attempts->fork_guard.inherited();
}

}  // namespace

void abandon(AbandonedAttempt attempt) noexcept {
    attempt.id->leave_poller();
    attempt.queues->completions().leave_poller();
    const ForkLock lock;
    try {
        if (!has_own_attempts()) {
            attempts = new Attempts;
        }
        attempts->list.push_back(std::move(attempt));
    } catch (const std::bad_alloc&) {
        // Without memory to keep the attempt, it is destroyed now. That blocks, but is safe.
    }
}

void reap_abandoned_attempts() noexcept {
    const ForkLock lock;
    if (has_own_attempts()) {
        // Any event ends an attempt.
        attempts->list.remove_if([](const AbandonedAttempt& attempt) {
            return attempt.id->next_event() != nullptr || attempt.id->refused();
        });
    }
}

}  // namespace xprtrdma::xprt::verbs
