#pragma once

#include <array>
#include <memory>
#include <string>

#include "xprt/queue_pair.hpp"
#include "xprt/verbs/cm_id.hpp"
#include "xprt/verbs/device_events.hpp"
#include "xprt/verbs/devices.hpp"
#include "xprt/verbs/queues.hpp"

namespace xprtrdma::xprt::verbs {

/// What the peer sent with its request or its acceptance, copied out of the event.
class PeerOffer {
public:
    PeerOffer() = default;
    explicit PeerOffer(const rdma_conn_param& parameters) noexcept;

    [[nodiscard]] Bytes private_data() const noexcept { return {data_.data(), length_}; }
    /// How many of our RDMA Reads the peer can hold.
    [[nodiscard]] std::uint8_t reads() const noexcept { return reads_; }

private:
    std::array<std::byte, UINT8_MAX> data_{};
    std::uint8_t length_ = 0;
    std::uint8_t reads_ = 0;
};

/// What a provider and its clones have open. It is used under a ForkLock.
struct Opened {
    Devices devices;
    /// Those of the active queue pairs.
    Roster<ProtectionDomain> domains;
};

/// What the queue pairs of one provider share.
struct Shared {
    Poller& poller;
    ProviderSettings settings;
    std::shared_ptr<Opened> opened;
    /// Of each device that has a queue pair.
    Roster<DeviceEvents> events{};
};

/// A reliable connection made by librdmacm. Only the passive side may issue RDMA Reads, as only a
/// responder does (RFC 8166 §3.4).
class VerbsQueuePair final : public QueuePair, private DeviceEvents::Subscriber {
public:
    /// Active and passive. Both throw Error.
    VerbsQueuePair(Shared& shared, const Route& route);
    VerbsQueuePair(Shared& shared, Owned<rdma_cm_id> request, const PeerOffer& offer);
    ~VerbsQueuePair() override;

    [[nodiscard]] std::shared_ptr<mr::ProtectionDomain> share_protection_domain()
        const noexcept override {
        return domain_;
    }
    [[nodiscard]] Address local_address() const noexcept override;
    [[nodiscard]] Address peer_address() const noexcept override { return peer_; }
    [[nodiscard]] Bytes peer_private_data() const noexcept override {
        return offer_.private_data();
    }
    [[nodiscard]] bool can_send_with_invalidate() const noexcept override {
        return device().sends_with_invalidate();
    }

    QueueSizes create(QueueSizes wanted) override;
    void connect(Bytes private_data) noexcept override;

    void receive(const Local& buffer) noexcept override { requests().receive(buffer); }
    void send(const Send& send) noexcept override { requests().send(send); }
    void write(const Local& source, const Remote& sink) noexcept override {
        requests().rdma(IBV_WR_RDMA_WRITE, source, sink);
    }
    void read(const Local& sink, const Remote& source) noexcept override {
        requests().rdma(IBV_WR_RDMA_READ, sink, source);
    }
    void bind(const mr::Bind& bind) noexcept override { requests().bind(bind); }
    void invalidate(std::uint32_t key) noexcept override { requests().invalidate(key); }
    void signal(std::uint64_t id) noexcept override { requests().signal(id); }
    void flush() noexcept override;
    void check_can_post() noexcept override;

    /// While `spinning` it leaves the completion channel alone, so the device raises no more
    /// interrupts and the Poller stays ready until a call that is not spinning.
    std::size_t poll(std::span<Completion> out, bool spinning) noexcept override;
    [[nodiscard]] bool pending() const noexcept override { return pending_; }

    void disconnect() noexcept override;
    void destroy() noexcept override;

private:
    /// One failure shows in several ways, in any order. The most telling sign is the one kept.
    enum class Sign : std::uint8_t { none, flush, hang_up, fatal, cause, lost_device };

    WorkRequests& requests() noexcept { return queues_->requests(); }
    [[nodiscard]] Device& device() const noexcept { return domain_->device(); }

    // Setting up and ending: queue_pair_setup.cpp.
    void take_device() noexcept;
    void finish_handshake(const rdma_cm_event& response) noexcept;
    void established() noexcept;
    void refused_to_connect(int code) noexcept;

    // What the connection manager and the device report: queue_pair_events.cpp.
    XPRTRDMA_SLOW_PATH void read_events() noexcept;
    void handle(const rdma_cm_event& event) noexcept;
    void resolve_route() noexcept;
    void unresolved(int code) noexcept;
    void rejected(int status) noexcept;
    void on_failure(ibv_event_type event) noexcept override;
    void on_link_change() noexcept override;
    XPRTRDMA_SLOW_PATH void device_removed() noexcept;
    /// Breaks it, and returns the fault to set unless a sign as telling came before.
    XPRTRDMA_SLOW_PATH Fault* broken(Sign sign, Break kind = Break::connection) noexcept;

    // The data path: queue_pair.cpp.
    std::size_t collect(std::span<Completion> out) noexcept;
    void post_failed(WorkRequests::Refusal refusal) noexcept;
    void completion_failed(const ibv_wc& failed) noexcept;
    void flushed() noexcept;

    Shared& shared_;
    bool passive_;
    Address peer_;
    std::string peer_text_;
    PeerOffer offer_;

    /// Null after destroy(), if the driver was still connecting; see abandoned_attempts.hpp.
    std::unique_ptr<CmId> id_;
    std::shared_ptr<ProtectionDomain> domain_;
    /// These two exist from create() to destroy().
    std::unique_ptr<Queues> queues_;
    std::shared_ptr<DeviceEvents> device_events_;

    unsigned invalidation_flags_ = 0;
    bool pending_ = false;
    /// rdma_connect or rdma_accept has succeeded.
    bool offered_ = false;
    /// It is active, on iWARP, and the kernel has not yet reported how its rdma_connect ended.
    bool driver_connecting_ = false;
    /// Its receives were flushed while it was still connecting.
    bool flushed_early_ = false;
    bool disconnected_ = false;
    Sign sign_ = Sign::none;
    Fault* cause_ = nullptr;
};

}  // namespace xprtrdma::xprt::verbs
