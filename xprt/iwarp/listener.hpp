#pragma once

#include "base/poller.hpp"
#include "xprt/queue_pair.hpp"

namespace xprtrdma::xprt::iwarp {

class TcpListener final : public Listener {
public:
    /// `socket` is listening. Throws Error.
    TcpListener(Descriptor socket, const ProviderSettings& settings, Poller& poller);

    [[nodiscard]] Address address() const noexcept override;
    std::unique_ptr<QueuePair> next() noexcept override;
    Descriptor take_inherited_socket() noexcept override;

private:
    void turn_away() noexcept;
    void reserve_spare() noexcept;

    ProviderSettings::Crc crc_;
    Poller& poller_;
    Descriptor socket_;
    Watch watch_;
    Descriptor spare_;
    bool ready_ = false;
};

}  // namespace xprtrdma::xprt::iwarp
