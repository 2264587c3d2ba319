#pragma once

#include <sys/resource.h>

#include <cerrno>

namespace xprtrdma {

/// What `ulimit -l` allows, in bytes; RLIM_INFINITY if it sets no limit.
inline rlim_t memlock_limit() noexcept {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit.rlim_cur;
}

/// Whether that limit explains a failure to pin. When it is 0 the kernel says EPERM.
inline bool is_memlock_error(int code) noexcept {
    return (code == ENOMEM || code == EPERM) && memlock_limit() != RLIM_INFINITY;
}

}  // namespace xprtrdma
