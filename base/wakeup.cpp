#include "base/wakeup.hpp"

#include <sys/eventfd.h>

#include <cerrno>

#include "base/fault.hpp"

namespace xprtrdma {

Descriptor open_eventfd() {
    Descriptor event(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
    if (!event) {
        throw Error(errno, "cannot create an eventfd: %s; check ulimit -n", describe(errno));
    }
    return event;
}

}  // namespace xprtrdma
