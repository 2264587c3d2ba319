#include "base/poller.hpp"

#include <algorithm>
#include <cerrno>

#include "base/fault.hpp"

namespace xprtrdma {

Poller::Poller() : epoll_(epoll_create1(EPOLL_CLOEXEC)), fork_rule_(epoll_.get(), InChild::closed) {
    if (!epoll_) {
        throw Error(errno, "cannot create an epoll descriptor: %s; check ulimit -n",
                    describe(errno));
    }
}

Watch::Watch(Poller& poller, int fd, std::uint32_t events, InChild in_child)
    : poller_(poller), fd_(fd), events_(events), fork_rule_(fd, in_child) {
    auto& slots = poller.slots_;
    slot_ = static_cast<std::uint32_t>(std::find(slots.begin(), slots.end(), Poller::Slot::free) -
                                       slots.begin());
    if (slot_ == slots.size()) {
        slots.push_back(Poller::Slot::free);
    }
    if (control(EPOLL_CTL_ADD) != 0) {
        throw Error(errno, "cannot watch a descriptor: %s; check fs.epoll.max_user_watches",
                    describe(errno));
    }
    slots[slot_] = Poller::Slot::idle;
}

Watch::~Watch() {
    control(EPOLL_CTL_DEL);
    poller_.slots_[slot_] = Poller::Slot::free;
}

int Watch::control(int operation) noexcept {
    epoll_event event{};
    event.events = events_;
    event.data.u32 = slot_;
    return epoll_ctl(poller_.fd(), operation, fd_, &event);
}

}  // namespace xprtrdma
