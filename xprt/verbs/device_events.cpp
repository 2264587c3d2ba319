#include "xprt/verbs/device_events.hpp"

#include <sys/socket.h>

#include <cerrno>

#include "xprt/verbs/faults.hpp"

namespace xprtrdma::xprt::verbs {

// The Device closes these descriptors in a child.
DeviceEvents::DeviceEvents(std::shared_ptr<Device> device, Poller& poller)
    : device_(std::move(device)),
      event_watch_(poller, device_->context()->async_fd, EPOLLIN, InChild::kept),
      news_watch_(poller, device_->always_ready_.get(), EPOLLOUT | EPOLLET, InChild::kept) {
    if (device_->links_) {
        link_watch_.emplace(poller, device_->links_.get(), EPOLLIN, InChild::kept);
    }
    const std::lock_guard lock(device_->event_mutex_);
    device_->event_readers_.push_back(this);
}

DeviceEvents::~DeviceEvents() {
    const std::lock_guard lock(device_->event_mutex_);
    std::erase(device_->event_readers_, this);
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
    if (take(link_changed_)) {
        for (Subscriber& subscriber : subscribers_) {
            subscriber.on_link_change();
        }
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
            reader->news_watch_.report_again();
        }
    }
}

/// Returns whether the event concerns any of its subscribers.
bool DeviceEvents::note(const ibv_async_event& event) noexcept {
    bool concerned = event.event_type == IBV_EVENT_PORT_ERR;
    link_changed_ = link_changed_ || concerned;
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
    bool changed = false;
    while (recv(device_->links_.get(), nullptr, 0, MSG_TRUNC) > 0 || errno == ENOBUFS) {
        errno = 0;
        changed = true;
    }
    if (changed) {
        ibv_async_event event{};
        event.event_type = IBV_EVENT_PORT_ERR;
        const std::lock_guard lock(device_->event_mutex_);
        spread(event);
    }
    read_events();
}

}  // namespace xprtrdma::xprt::verbs
