#include "mr/budget/locked_memory.hpp"

#include <algorithm>

#include "base/memlock.hpp"
#include "mr/budget/quota.hpp"

namespace xprtrdma::mr {
namespace {

/// A claimant whose owner stops running it must not hold up the others for long.
constexpr Duration claim_lifetime = std::chrono::milliseconds(50);

}  // namespace

LockedMemory::User::User(LockedMemory& process, const Quota& quota) noexcept
    : process_(process), quota_(quota) {
    const ForkLock lock;
    process_.users_.push_back(*this);
}

LockedMemory::User::~User() {
    process_.withdraw_claim(quota_);
    const ForkLock lock;
    process_.users_.remove(*this);
}

std::size_t LockedMemory::User::returnable_by_others() const noexcept {
    const ForkLock lock;
    std::size_t total = 0;
    for (const User& other : process_.users_) {
        total += &other != this && other.busy_ ? other.quota_.returnable() : 0;
    }
    return total;
}

LockedMemory& LockedMemory::of_process() noexcept {
    // Never destroyed: other threads may still be making calls while the process exits.
    static union Immortal {
        ~Immortal() {}  // NOLINT(modernize-use-equals-default): that would delete it
        LockedMemory value{};
    } immortal;
    LockedMemory& process = immortal.value;
    // A child starts with nothing pinned.
    process.fork_guard_.renew_if_inherited([&] {
        process.application_ = process.library_ = 0;
        process.claimant_ = nullptr;
        process.users_.clear();
    });
    return process;
}

std::size_t LockedMemory::read_limit() noexcept {
    const std::size_t limit = ask_limit();
    return limit_ = limit != SIZE_MAX && !refused_ && privileged() ? SIZE_MAX : limit;
}

bool LockedMemory::privileged() const noexcept {
    return has_ipc_lock_capability();
}

std::size_t LockedMemory::ask_limit() const noexcept {
    return std::min<rlim_t>(memlock_limit(), SIZE_MAX);
}

bool LockedMemory::claim(const Quota& quota) noexcept {
    if (claimed_by_another(quota)) {
        return false;
    }
    claimed_until_ = now() + claim_lifetime;
    const Quota* claimant = nullptr;
    return claimant_.compare_exchange_strong(claimant, &quota) || claimant == &quota;
}

void LockedMemory::withdraw_claim(const Quota& quota) noexcept {
    const Quota* claimant = &quota;
    claimant_.compare_exchange_strong(claimant, nullptr);
}

bool LockedMemory::drop_lapsed_claim() noexcept {
    const Quota* claimant = claimant_;
    return now() >= claimed_until_.load() && claimant_.compare_exchange_strong(claimant, nullptr);
}

}  // namespace xprtrdma::mr
