// How a VerbsQueuePair is connected, and how it is closed.

#include <algorithm>
#include <bit>
#include <cerrno>

#include "xprt/verbs/abandoned_attempts.hpp"
#include "xprt/verbs/faults.hpp"
#include "xprt/verbs/queue_pair.hpp"

namespace xprtrdma::xprt::verbs {
namespace {

// 3 bits on the wire. Linux's client asks for the same.
constexpr std::uint8_t transport_retries = 6;
// The most that is finite, since 7 would let us stall a server for ever. The connection manager
// sets the wait between them to 655 ms.
constexpr std::uint8_t rnr_retries = 6;

/// A power of two, because siw rounds its Read queue up to one and would exceed any other.
std::uint8_t read_depth(int device_limit) {
    constexpr int most = 128;
    return static_cast<std::uint8_t>(
        std::bit_floor(static_cast<unsigned>(std::clamp(device_limit, 0, most))));
}

}  // namespace

PeerOffer::PeerOffer(const rdma_conn_param& parameters) noexcept
    : length_(parameters.private_data != nullptr ? parameters.private_data_len : 0),
      // An event gives the depths as this side should use them.
      reads_(parameters.initiator_depth) {
    std::copy_n(static_cast<const std::byte*>(parameters.private_data), length_, data_.begin());
}

VerbsQueuePair::VerbsQueuePair(Shared& shared, const Route& route)
    : shared_(shared),
      passive_(false),
      peer_(route.server),
      peer_text_(peer_.text()),
      id_(std::make_unique<CmId>(shared.poller, shared.settings)) {
    const sockaddr* source = route.source ? route.source.get() : nullptr;
    if (rdma_resolve_addr(id_->get(), const_cast<sockaddr*>(source),
                          const_cast<sockaddr*>(peer_.get()), resolve_timeout_ms) != 0) {
        unresolved(errno);
    }
}

VerbsQueuePair::VerbsQueuePair(Shared& shared, Owned<rdma_cm_id> request, const PeerOffer& offer)
    : shared_(shared),
      passive_(true),
      peer_(rdma_get_peer_addr(request.get())),
      peer_text_(peer_.text()),
      offer_(offer),
      id_(std::make_unique<CmId>(shared.poller, shared.settings, std::move(request))),
      domain_(std::make_shared<ProtectionDomain>(shared.opened->devices.open(id_->device()),
                                                 shared.settings.relaxed_ordering)),
      pending_(true) {
    enter(State::resolved);
}

VerbsQueuePair::~VerbsQueuePair() {
    destroy();
}

Address VerbsQueuePair::local_address() const noexcept {
    return Address(rdma_get_local_addr(id_->get()));
}

QueueSizes VerbsQueuePair::create(QueueSizes wanted) {
    if (state() == State::broken) {
        throw Error(fault());
    }
    auto queues = std::make_unique<Queues>(*domain_, shared_.poller, wanted);
    if (const int code = queues->initialise(id_->get())) {
        throw Error(code, "cannot prepare a queue pair on %s: %s; check the kernel log",
                    device().name(), describe(code));
    }
    const auto of_device = [&](const DeviceEvents& known) { return &known.device() == &device(); };
    device_events_ = shared_.events.share(of_device, domain_->share_device(), shared_.poller);
    device_events_->subscribe(*this, queues->qp());
    queues_ = std::move(queues);
    invalidation_flags_ = device().invalidation_flags();
    return queues_->sizes();
}

void VerbsQueuePair::connect(Bytes private_data) noexcept {
    if (state() != State::resolved) {
        return;
    }
    rdma_conn_param parameters{};
    parameters.private_data = private_data.data();
    parameters.private_data_len = static_cast<std::uint8_t>(private_data.size());
    parameters.retry_count = transport_retries;
    // This is how often the peer tries again when we answer "receiver not ready". Credits ensure
    // that a receive is posted (RFC 8166 §3.3.1), so a missing one is a fault to report at once.
    // But an adapter gives the same answer while it pages in a dma-buf, and a client may register
    // one at any time.
    parameters.rnr_retry_count = !passive_ && device().pages_dmabufs_on_demand() ? rnr_retries : 0;
    parameters.qp_num = queues_->qp()->qp_num;
    const ibv_device_attr& limits = device().limits();
    if (passive_) {
        parameters.initiator_depth =
            std::min(offer_.reads(), read_depth(limits.max_qp_init_rd_atom));
    } else {
        parameters.responder_resources = read_depth(limits.max_qp_rd_atom);
    }
    if (private_data.size() > UINT8_MAX) {
        return refused_to_connect(EINVAL);
    }
    if (const int code = passive_ ? queues_->start(id_->get(), &parameters) : 0) {
        return refused_to_connect(code);
    }
    if ((passive_ ? rdma_accept : rdma_connect)(id_->get(), &parameters) != 0) {
        return refused_to_connect(errno);
    }
    offered_ = true;
    driver_connecting_ = !passive_ && device().is_iwarp();
    enter(State::connecting);
}

void VerbsQueuePair::refused_to_connect(int code) noexcept {
    // On iWARP, a TCP socket may hold the local port that the connection manager has picked.
    const Break kind = code == EADDRINUSE ? Break::stale_connection : Break::connection;
    if (Fault* fault = broken(Sign::cause, kind)) {
        not_connected(*fault, code, peer_text_.c_str(), peer_.port());
    }
}

/// On InfiniBand and RoCE, the active side gets the server's answer and must confirm it.
void VerbsQueuePair::finish_handshake(const rdma_cm_event& response) noexcept {
    if (state() != State::connecting) {
        return;
    }
    if (const int code = queues_->start(id_->get())) {
        return refused_to_connect(code);
    }
    if (rdma_establish(id_->get()) != 0) {
        return refused_to_connect(errno);
    }
    offer_ = PeerOffer(response.param.conn);
    established();
}

void VerbsQueuePair::established() noexcept {
    enter(State::established);
    if (flushed_early_) {
        flushed();
    }
}

void VerbsQueuePair::take_device() noexcept {
    try {
        const ForkLock lock;
        const std::shared_ptr<Device> opened = shared_.opened->devices.open(id_->device());
        const auto on_it = [&](const ProtectionDomain& known) {
            return &known.device() == opened.get();
        };
        domain_ = shared_.opened->domains.share(on_it, opened, shared_.settings.relaxed_ordering);
        enter(State::resolved);
    } catch (...) {
        if (Fault* fault = broken(Sign::cause)) {
            fault->capture();
        }
    }
}

void VerbsQueuePair::disconnect() noexcept {
    if (std::exchange(disconnected_, true)) {
        return;
    }
    if (Fault* fault = state() != State::broken ? broken(Sign::cause) : nullptr) {
        fault->set(ECONNABORTED, "connection to %s was closed by this side", peer_text_.c_str());
    }
    // Whatever fails from here on is the effect of disconnecting.
    sign_ = std::max(sign_, Sign::cause);
    // rdma_disconnect does not stop a queue pair of our own. On iWARP it would even begin a
    // graceful close, which waits on the peer and which cxgb4 then refuses to abort. So this comes
    // first.
    if (queues_) {
        queues_->stop();
    }
    read_events();
    if (offered_ && !driver_connecting_) {
        rdma_disconnect(id_->get());
    } else if (passive_) {
        rdma_reject(id_->get(), nullptr, 0);
    }
}

void VerbsQueuePair::destroy() noexcept {
    if (!id_) {
        return;
    }
    disconnect();
    if (device_events_) {
        std::exchange(device_events_, nullptr)->unsubscribe(*this);
    }
    if (driver_connecting_) {
        abandon({domain_, std::move(queues_), std::move(id_)});
    } else {
        queues_.reset();
        // A removal is announced after the disconnection that it causes.
        read_events();
        id_->leave_poller();
    }
    pending_ = false;
}

}  // namespace xprtrdma::xprt::verbs
