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

EventFdWakeup::EventFdWakeup(Poller& poller)
    : event_(open_eventfd()), watch_(poller, event_.get()) {}

void EventFdWakeup::changed() noexcept {
    eventfd_t count = 1;
    if (requested()) {
        eventfd_write(event_.get(), count);
    } else {
        eventfd_read(event_.get(), &count);
    }
}

}  // namespace xprtrdma
