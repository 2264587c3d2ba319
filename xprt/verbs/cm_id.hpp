#pragma once

#include <cstdint>
#include <optional>

#include "base/poller.hpp"
#include "xprt/queue_pair.hpp"
#include "xprt/verbs/objects.hpp"

namespace xprtrdma::xprt::verbs {

/// One round of resolving an address. The kernel soon stops sending ARP requests, so rounds are
/// short, and follow each other until the caller gives up connecting.
constexpr int resolve_timeout_ms = 2000;

/// An id of the connection manager with an event channel of its own, so that its events, and its
/// place in the Poller, end with it.
class CmId : Immovable {
public:
    /// Both throw Error. The second adopts a connection request whose event has been released.
    CmId(Poller& poller, const ProviderSettings& settings);
    CmId(Poller& poller, const ProviderSettings& settings, Owned<rdma_cm_id> request);
    ~CmId();

    [[nodiscard]] rdma_cm_id* get() const noexcept { return id_.get(); }

    /// Needs a resolved address. Throws Error.
    [[nodiscard]] ibv_device* device() const;

    /// Whether the Poller has reported the channel since the last call.
    bool fired() noexcept { return watch_ && watch_->take(); }
    /// Null if none is waiting. Release it before this object: the destructor would wait for it.
    Owned<rdma_cm_event> next_event() noexcept;
    /// Whether the kernel has refused the channel to this process, whose user has changed since it
    /// was opened. No event can then be read.
    [[nodiscard]] bool refused() const noexcept { return refused_; }
    void leave_poller() noexcept { watch_.reset(); }

    /// Says that a device may have been removed, so that the destructor lets go of it.
    void suspect_removal() noexcept { removal_suspected_ = true; }

private:
    Owned<rdma_event_channel> channel_;
    Owned<rdma_cm_id> id_;
    std::optional<Watch> watch_;
    bool refused_ = false;
    bool removal_suspected_ = false;
};

/// Throws Error, with the remedy.
Owned<rdma_event_channel> open_event_channel();

}  // namespace xprtrdma::xprt::verbs
