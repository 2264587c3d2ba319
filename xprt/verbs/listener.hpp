#pragma once

#include <memory>

#include "base/timer.hpp"
#include "xprt/queue_pair.hpp"
#include "xprt/verbs/cm_id.hpp"

namespace xprtrdma::xprt::verbs {

/// When the device under its address is removed, it lets go, and listens again once it can.
class VerbsListener final : public Listener {
public:
    /// Throws Error.
    VerbsListener(Poller& poller, const Address& address, std::uint8_t tos);

    [[nodiscard]] Address address() const noexcept override { return address_; }
    std::unique_ptr<QueuePair> next() noexcept override;

private:
    void listen();
    void listen_again() noexcept;
    std::unique_ptr<QueuePair> admit(Owned<rdma_cm_event> event) noexcept;

    Poller& poller_;
    Address address_;
    std::uint8_t tos_;
    SystemTimer retry_;
    std::unique_ptr<CmId> id_;
    bool readable_ = false;
};

}  // namespace xprtrdma::xprt::verbs
