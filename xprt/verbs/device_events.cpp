#include "xprt/verbs/device_events.hpp"

#include <linux/rtnetlink.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <cerrno>

#include "base/wakeup.hpp"
#include "xprt/verbs/faults.hpp"

namespace xprtrdma::xprt::verbs {

DeviceEvents::DeviceEvents(std::shared_ptr<Device> device, Poller& poller)
    : device_(std::move(device)),
      // The Device closes this descriptor in a child.
      event_watch_(poller, made_nonblocking(device_->context()->async_fd), EPOLLIN, InChild::kept),
      news_(open_eventfd()),
      news_watch_(poller, news_.get()) {
    watch_links(poller);
    const std::lock_guard lock(device_->event_mutex_);
    device_->event_readers_.push_back(this);
}

DeviceEvents::~DeviceEvents() {
    const std::lock_guard lock(device_->event_mutex_);
    std::erase(device_->event_readers_, this);
}

void DeviceEvents::watch_links(Poller& poller) {
    const ForkLock lock;
    links_ = Descriptor(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
    if (!links_ && is_shortage(errno)) {
        throw shortage(errno, "watch the network's links");
    }
    sockaddr_nl groups{};
    groups.nl_family = AF_NETLINK;
    groups.nl_groups = RTMGRP_LINK;
    if (links_ && bind(links_.get(), reinterpret_cast<sockaddr*>(&groups), sizeof groups) == 0) {
        link_watch_.emplace(poller, links_.get());
    }
}

void DeviceEvents::subscribe(Subscriber& subscriber, const ibv_qp* qp) noexcept {
    const std::lock_guard lock(device_->event_mutex_);
    subscriber.qp_ = qp;
    subscribers_.push_back(subscriber);
}

void DeviceEvents::unsubscribe(Subscriber& subscriber) noexcept {
    const std::lock_guard lock(device_->event_mutex_);
    subscribers_.remove(subscriber);
}

void DeviceEvents::read_events() noexcept {
    eventfd_t count = 0;
    eventfd_read(news_.get(), &count);
    collect();
    // The subscribers are told without the mutex, because they may read events in their turn.
    const auto take = [this](auto& news) {
        const std::lock_guard lock(device_->event_mutex_);
        return std::exchange(news, {});
    };
    for (Subscriber& subscriber : subscribers_) {
        if (const std::optional<ibv_event_type> failure = take(subscriber.failure_)) {
            subscriber.on_failure(*failure);
        }
    }
    if (take(port_failed_)) {
        announce_link_change();
    }
}

void DeviceEvents::collect() noexcept {
    const std::lock_guard lock(device_->event_mutex_);
    ibv_async_event event{};
    while (ibv_get_async_event(device_->context(), &event) == 0) {
        spread(event);
        // At once, since destroying a queue waits for the acknowledgement of its events.
        ibv_ack_async_event(&event);
    }
    // The descriptor of a device that was removed stays readable, and gives each reader only this.
    if (errno == EIO) {
        event.event_type = IBV_EVENT_DEVICE_FATAL;
        note(event);
    }
}

void DeviceEvents::spread(const ibv_async_event& event) noexcept {
    for (DeviceEvents* reader : device_->event_readers_) {
        if (reader->note(event) && reader != this) {
            eventfd_write(reader->news_.get(), 1);
        }
    }
}

/// Returns whether the event concerns any of its subscribers.
bool DeviceEvents::note(const ibv_async_event& event) noexcept {
    bool concerned = event.event_type == IBV_EVENT_PORT_ERR;
    port_failed_ = port_failed_ || concerned;
    const bool fatal = event.event_type == IBV_EVENT_DEVICE_FATAL;
    for (Subscriber& subscriber : subscribers_) {
        if (fatal || is_failure_of(event, subscriber.qp_)) {
            concerned = true;
            if (fatal || subscriber.failure_.value_or(IBV_EVENT_QP_FATAL) == IBV_EVENT_QP_FATAL) {
                subscriber.failure_ = event.event_type;
            }
        }
    }
    return concerned;
}

// The messages are thrown away. Each queue pair asks for the present state of its own port, so
// neither stale news nor news that overflowed the socket can mislead it.
void DeviceEvents::read_link_changes() noexcept {
    while (recv(links_.get(), nullptr, 0, MSG_TRUNC) > 0 || errno == ENOBUFS) {
        errno = 0;
    }
    announce_link_change();
}

void DeviceEvents::announce_link_change() noexcept {
    for (Subscriber& subscriber : subscribers_) {
        subscriber.on_link_change();
    }
}

}  // namespace xprtrdma::xprt::verbs
