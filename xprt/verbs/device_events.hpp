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
///
/// Each provider that uses a device has one of these, and the descriptors are the device's.
/// Whichever reads an event leaves news of it with all that it concerns, and wakes them. Each then
/// tells its own queue pairs, on its own thread.
class DeviceEvents : Immovable {
public:
    class Subscriber : public Linked {
    public:
        /// Its queue pair, its completion queue or its device has failed.
        virtual void on_failure(ibv_event_type event) noexcept = 0;
        /// A port, of any device, may have gone down.
        virtual void on_link_change() noexcept = 0;

    protected:
        ~Subscriber() = default;

    private:
        friend class DeviceEvents;
        const ibv_qp* qp_ = nullptr;
        /// The most telling failure that it has yet to hear of.
        std::optional<ibv_event_type> failure_;
    };

    /// Throws Error.
    DeviceEvents(std::shared_ptr<Device> device, Poller& poller);
    ~DeviceEvents();

    [[nodiscard]] const Device& device() const noexcept { return *device_; }
    void subscribe(Subscriber& subscriber, const ibv_qp* qp) noexcept;
    /// It must precede the queue pair's destruction.
    void unsubscribe(Subscriber& subscriber) noexcept;

    /// Passes on whatever the Poller has reported.
    void poll() noexcept {
        if (event_watch_.take() || news_watch_.take()) {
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
    void collect() noexcept;
    void spread(const ibv_async_event& event) noexcept;
    bool note(const ibv_async_event& event) noexcept;

    std::shared_ptr<Device> device_;
    Watch event_watch_;
    /// It is reported once each time that another reader has left news.
    Watch news_watch_;
    std::optional<Watch> link_watch_;
    // These two, and what the subscribers have yet to hear, change under the device's event mutex.
    List<Subscriber> subscribers_;
    bool link_changed_ = false;
};

}  // namespace xprtrdma::xprt::verbs
