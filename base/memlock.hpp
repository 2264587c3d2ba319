#pragma once

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace xprtrdma {

/// What `ulimit -l` allows, in bytes; RLIM_INFINITY if it sets no limit.
inline rlim_t memlock_limit() noexcept {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit.rlim_cur;
}

/// Whether this thread has CAP_IPC_LOCK. That lifts the limit, except in a user namespace.
inline bool has_ipc_lock_capability() noexcept {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
    return syscall(SYS_capget, &header, sets.data()) == 0 &&
           (sets[0].effective & (1U << CAP_IPC_LOCK)) != 0;
}

/// Whether that limit explains a failure to pin. When it is 0 the kernel says EPERM.
inline bool is_memlock_error(int code) noexcept {
    return (code == ENOMEM || code == EPERM) && memlock_limit() != RLIM_INFINITY;
}

}  // namespace xprtrdma
