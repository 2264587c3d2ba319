#pragma once

#include <memory>

#include "base/timer.hpp"
#include "xprt/verbs/queue_pair.hpp"

namespace xprtrdma::xprt::verbs {

/// When the device under its address is removed, or the process changes its user, it lets go and
/// listens again once it can.
class VerbsListener final : public Listener {
public:
    enum class Start : bool { now, when_possible };

    /// Throws Error.
    VerbsListener(Shared& shared, const Address& address, Start start);

    [[nodiscard]] Address address() const noexcept override { return address_; }
    std::unique_ptr<QueuePair> next() noexcept override;

private:
    void listen();
    void listen_again() noexcept;
    std::unique_ptr<QueuePair> admit(Owned<rdma_cm_event> event) noexcept;

    Shared& shared_;
    Address address_;
    SystemTimer retry_;
    Duration retry_delay_{};
    std::unique_ptr<CmId> id_;
    /// Whether to read events without waiting for the Poller.
    bool readable_ = false;
};

}  // namespace xprtrdma::xprt::verbs
