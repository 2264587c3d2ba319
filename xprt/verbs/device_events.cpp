#include "xprt/verbs/device_events.hpp"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <cerrno>

namespace xprtrdma::xprt::verbs {

DeviceEvents::DeviceEvents(std::shared_ptr<Device> device, Poller& poller)
    : device_(std::move(device)),
      // The Device closes this descriptor in a child.
      event_watch_(poller, made_nonblocking(device_->context()->async_fd), EPOLLIN, InChild::kept) {
    const ForkLock lock;
    links_ = Descriptor(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
    sockaddr_nl groups{};
    groups.nl_family = AF_NETLINK;
    groups.nl_groups = RTMGRP_LINK;
    if (links_ && bind(links_.get(), reinterpret_cast<sockaddr*>(&groups), sizeof groups) == 0) {
        link_watch_.emplace(poller, links_.get());
    }
}

void DeviceEvents::read_events() noexcept {
    ibv_async_event event{};
    while (ibv_get_async_event(device_->context(), &event) == 0) {
        // At once, since destroying a queue waits for the acknowledgement of its events.
        ibv_ack_async_event(&event);
        if (event.event_type == IBV_EVENT_PORT_ERR) {
            announce_link_change();
        } else {
            announce(event);
        }
    }
    // The descriptor of a device that was removed stays readable, and gives only this.
    if (errno == EIO) {
        event.event_type = IBV_EVENT_DEVICE_FATAL;
        announce(event);
    }
}

// The messages are thrown away. Each queue pair asks for the present state of its own port, so
// neither stale news nor news that overflowed the socket can mislead it.
void DeviceEvents::read_link_changes() noexcept {
    while (recv(links_.get(), nullptr, 0, MSG_TRUNC) > 0 || errno == ENOBUFS) {
        errno = 0;
    }
    announce_link_change();
}

void DeviceEvents::announce(const ibv_async_event& event) noexcept {
    for (Subscriber& subscriber : subscribers_) {
        subscriber.on_event(event);
    }
}

void DeviceEvents::announce_link_change() noexcept {
    for (Subscriber& subscriber : subscribers_) {
        subscriber.on_link_change();
    }
}

}  // namespace xprtrdma::xprt::verbs
