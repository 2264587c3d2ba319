#pragma once

#include <optional>

#include "base/inlining.hpp"
#include "base/poller.hpp"
#include "xprt/verbs/device.hpp"

namespace xprtrdma::xprt::verbs {

/// Hears what happens to a device outside its completion queues, and tells the queue pairs on it.
///
/// That is the device's asynchronous events, and the kernel's news of network interfaces. The
/// second is needed because irdma, cxgb4 and mana raise no event when a cable is pulled.
class DeviceEvents : Immovable {
public:
    class Subscriber : public Linked {
    public:
        /// The event may be about another queue pair. The objects that it names are still valid.
        virtual void on_event(const ibv_async_event& event) noexcept = 0;
        /// A port, of any device, may have gone down.
        virtual void on_link_change() noexcept = 0;

    protected:
        ~Subscriber() = default;
    };

    /// Throws Error.
    DeviceEvents(std::shared_ptr<Device> device, Poller& poller);

    [[nodiscard]] const Device& device() const noexcept { return *device_; }
    void subscribe(Subscriber& subscriber) noexcept { subscribers_.push_back(subscriber); }
    void unsubscribe(Subscriber& subscriber) noexcept { subscribers_.remove(subscriber); }

    /// Passes on whatever the Poller has reported.
    void poll() noexcept {
        if (event_watch_.take()) {
            read_events();
        }
        if (link_watch_ && link_watch_->take()) {
            read_link_changes();
        }
    }
    /// Passes on the asynchronous events that are waiting, reported or not.
    XPRTRDMA_SLOW_PATH void read_events() noexcept;

private:
    XPRTRDMA_SLOW_PATH void read_link_changes() noexcept;
    void announce(const ibv_async_event& event) noexcept;
    void announce_link_change() noexcept;

    std::shared_ptr<Device> device_;
    Watch event_watch_;
    /// A routing socket. There is none in a sandbox that forbids it.
    Descriptor links_;
    std::optional<Watch> link_watch_;
    List<Subscriber> subscribers_;
};

}  // namespace xprtrdma::xprt::verbs
