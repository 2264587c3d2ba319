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

/// How to get more locked memory. A user can raise the limit only as far as the hard one.
inline const char* memlock_remedy() noexcept {
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit.rlim_cur < limit.rlim_max
               ? "raise it with ulimit -l"
               : "ulimit -l cannot raise a hard limit, so set it where the process is started: "
                 "--ulimit memlock=-1 for a container, LimitMEMLOCK= for a service, or memlock in "
                 "limits.conf for a login";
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
