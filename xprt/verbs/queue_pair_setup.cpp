// How a VerbsQueuePair is connected, and how it ends.

#include <algorithm>
#include <bit>
#include <cerrno>

#include "xprt/verbs/faults.hpp"
#include "xprt/verbs/queue_pair.hpp"

namespace xprtrdma::xprt::verbs {
namespace {

// One lost ARP request is retried within this. The deadline for connecting is the caller's.
constexpr int resolve_timeout_ms = 2000;

// 3 bits on the wire. Linux's client asks for the same.
constexpr std::uint8_t transport_retries = 6;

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

VerbsQueuePair::VerbsQueuePair(Poller& poller, Roster<ProtectionDomain>& devices,
                               const Route& route, std::uint8_t tos)
    : poller_(poller),
      devices_(&devices),
      peer_(route.server),
      peer_text_(peer_.text()),
      id_(poller, tos) {
    const sockaddr* source = route.source ? route.source.get() : nullptr;
    if (rdma_resolve_addr(id_.get(), const_cast<sockaddr*>(source),
                          const_cast<sockaddr*>(peer_.get()), resolve_timeout_ms) != 0) {
        unresolved(errno);
    }
}

VerbsQueuePair::VerbsQueuePair(Poller& poller, Owned<rdma_cm_id> request, const PeerOffer& offer)
    : poller_(poller),
      peer_(rdma_get_peer_addr(request.get())),
      peer_text_(peer_.text()),
      offer_(offer),
      id_(poller, std::move(request)),
      device_(std::make_shared<ProtectionDomain>(id_.get()->verbs)),
      pending_(true) {
    enter(State::resolved);
}

VerbsQueuePair::~VerbsQueuePair() {
    destroy();
}

Address VerbsQueuePair::local_address() const noexcept {
    return Address(rdma_get_local_addr(id_.get()));
}

QueueSizes VerbsQueuePair::create(QueueSizes wanted) {
    if (state() == State::broken) {
        throw Error(fault());
    }
    queues_ = std::make_unique<Queues>(*device_, poller_, id_.get(), wanted);
    invalidation_flags_ = device_->invalidation_flags();
    return queues_->sizes();
}

void VerbsQueuePair::connect(Bytes private_data) noexcept {
    if (state() != State::resolved) {
        return;
    }
    // rnr_retry_count stays 0: credits ensure that a receive is posted (RFC 8166 §3.3.1), so a
    // missing one is a fault to report at once.
    rdma_conn_param parameters{};
    parameters.private_data = private_data.data();
    parameters.private_data_len = static_cast<std::uint8_t>(private_data.size());
    parameters.retry_count = transport_retries;
    const ibv_device_attr& limits = device_->limits();
    if (passive()) {
        parameters.initiator_depth =
            std::min(offer_.reads(), read_depth(limits.max_qp_init_rd_atom));
    } else {
        parameters.responder_resources = read_depth(limits.max_qp_rd_atom);
    }
    int code = EINVAL;
    if (private_data.size() <= UINT8_MAX) {
        offered_ = (passive() ? rdma_accept : rdma_connect)(id_.get(), &parameters) == 0;
        code = errno;
    }
    if (offered_) {
        enter(State::connecting);
    } else if (Fault* fault = broken(Sign::cause)) {
        not_connected(*fault, code, peer_text_.c_str(), peer_.port());
    }
}

void VerbsQueuePair::read_events() noexcept {
    while (const auto event = id_.next_event()) {
        handle(*event);
    }
}

void VerbsQueuePair::handle(const rdma_cm_event& event) noexcept {
    switch (event.event) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        if (state() == State::resolving && rdma_resolve_route(id_.get(), resolve_timeout_ms) != 0) {
            unresolved(errno);
        }
        break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        if (state() == State::resolving) {
            take_device();
        }
        break;
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
        unresolved(event.status < 0 ? -event.status : EHOSTUNREACH);
        break;
    case RDMA_CM_EVENT_ESTABLISHED:
        if (!passive()) {
            offer_ = PeerOffer(event.param.conn);
        }
        enter(State::established);
        if (flushed_early_) {
            flushed();
        }
        break;
    case RDMA_CM_EVENT_REJECTED:
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_CONNECT_ERROR:
        if (Fault* fault = broken(Sign::cause)) {
            // A client that rejects our acceptance has given up; it is no server that refused.
            not_connected(*fault, passive() ? ECONNRESET : connect_error(event), peer_text_.c_str(),
                          peer_.port());
        }
        break;
    case RDMA_CM_EVENT_DISCONNECTED:
        if (Fault* fault = broken(Sign::hang_up)) {
            fault->set(ECONNRESET, "%s closed the connection; if that is unexpected, check its log",
                       peer_text_.c_str());
        }
        break;
    case RDMA_CM_EVENT_ADDR_CHANGE:
        if (Fault* fault = broken(Sign::cause)) {
            fault->set(ENETRESET,
                       "the local address used for %s moved to another interface; "
                       "connect again",
                       peer_text_.c_str());
        }
        break;
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
        device_removed();
        break;
    default:
        break;
    }
}

void VerbsQueuePair::unresolved(int code) noexcept {
    // The device may have gone while no id of ours was on it to be told.
    id_.suspect_removal();
    if (Fault* fault = broken(Sign::cause)) {
        no_route(*fault, code, peer_text_.c_str());
    }
}

void VerbsQueuePair::take_device() noexcept {
    try {
        // A device that is removed and added again has a new context, and so never meets its old
        // self.
        ibv_context* const context = id_.get()->verbs;
        device_ = devices_->share(
            [=](const ProtectionDomain& known) { return known.context() == context; }, context);
        enter(State::resolved);
    } catch (...) {
        if (Fault* fault = broken(Sign::cause)) {
            fault->capture();
        }
    }
}

void VerbsQueuePair::device_removed() noexcept {
    id_.suspect_removal();
    if (Fault* fault = broken(Sign::removal)) {
        fault->set(ENODEV, "RDMA device %s, which led to %s, was removed; check rdma link",
                   device_ ? device_->name() : "in use", peer_text_.c_str());
    }
}

Fault* VerbsQueuePair::broken(Sign sign) noexcept {
    if (sign <= sign_) {
        return nullptr;
    }
    if (std::exchange(sign_, sign) == Sign::none) {
        cause_ = &broken_by();
    }
    // No descriptor need announce the break, or the completions that came before it.
    pending_ = true;
    return cause_;
}

void VerbsQueuePair::disconnect() noexcept {
    if (std::exchange(disconnected_, true)) {
        return;
    }
    if (state() != State::broken) {
        broken(Sign::cause)
            ->set(ECONNABORTED, "connection to %s was closed by this side", peer_text_.c_str());
    }
    // Whatever fails from here on is the effect of disconnecting.
    sign_ = std::max(sign_, Sign::cause);
    if (offered_) {
        rdma_disconnect(id_.get());
    } else if (passive()) {
        rdma_reject(id_.get(), nullptr, 0);
    }
    // On iWARP, rdma_disconnect lets the send queue drain, which would wait on the peer.
    if (queues_) {
        queues_->stop();
    }
    read_events();
}

void VerbsQueuePair::destroy() noexcept {
    disconnect();
    queues_.reset();
    // A removal is announced after the disconnection that it causes.
    read_events();
    id_.leave_poller();
    pending_ = false;
}

}  // namespace xprtrdma::xprt::verbs
