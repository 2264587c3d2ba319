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

VerbsQueuePair::VerbsQueuePair(Shared& shared, const Route& route)
    : shared_(shared),
      passive_(false),
      peer_(route.server),
      peer_text_(peer_.text()),
      id_(shared.poller, shared.tos) {
    const sockaddr* source = route.source ? route.source.get() : nullptr;
    if (rdma_resolve_addr(id_.get(), const_cast<sockaddr*>(source),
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
      id_(shared.poller, std::move(request)),
      domain_(std::make_shared<ProtectionDomain>(shared.devices.open(id_.get()->verbs->device))),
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
    queues_ = std::make_unique<Queues>(*domain_, shared_.poller, wanted);
    if (const int code = queues_->initialise(id_.get())) {
        throw Error(code, "cannot prepare a queue pair on %s: %s; check the kernel log",
                    device().name(), describe(code));
    }
    invalidation_flags_ = device().invalidation_flags();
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
    if (const int code = passive_ ? queues_->start(id_.get(), &parameters) : 0) {
        return refused_to_connect(code);
    }
    if ((passive_ ? rdma_accept : rdma_connect)(id_.get(), &parameters) != 0) {
        return refused_to_connect(errno);
    }
    offered_ = true;
    enter(State::connecting);
}

void VerbsQueuePair::refused_to_connect(int code) noexcept {
    if (Fault* fault = broken(Sign::cause)) {
        not_connected(*fault, code, peer_text_.c_str(), peer_.port());
    }
}

/// On InfiniBand and RoCE, the active side gets the server's answer and must confirm it.
void VerbsQueuePair::finish_handshake(const rdma_cm_event& response) noexcept {
    if (state() != State::connecting) {
        return;
    }
    if (const int code = queues_->start(id_.get())) {
        return refused_to_connect(code);
    }
    if (rdma_establish(id_.get()) != 0) {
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

void VerbsQueuePair::read_events() noexcept {
    while (const auto event = id_.next_event()) {
        handle(*event);
    }
    if (Fault* fault = id_.refused() ? broken(Sign::cause) : nullptr) {
        fault->set(EACCES, "the process changed its user while connecting to %s; connect again",
                   peer_text_.c_str());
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
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
        finish_handshake(event);
        break;
    case RDMA_CM_EVENT_ESTABLISHED:
        if (!passive_) {
            offer_ = PeerOffer(event.param.conn);
        }
        established();
        break;
    case RDMA_CM_EVENT_REJECTED:
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_CONNECT_ERROR:
        // A client that rejects our acceptance has given up; it is no server that refused.
        refused_to_connect(passive_ ? ECONNRESET : connect_error(event));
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
        const std::shared_ptr<Device> opened = shared_.devices.open(id_.get()->verbs->device);
        const auto on_it = [&](const ProtectionDomain& known) {
            return &known.device() == opened.get();
        };
        domain_ = shared_.domains.share(on_it, opened);
        enter(State::resolved);
    } catch (...) {
        if (Fault* fault = broken(Sign::cause)) {
            fault->capture();
        }
    }
}

void VerbsQueuePair::device_removed() noexcept {
    id_.suspect_removal();
    if (domain_) {
        device().mark_lost();
    }
    if (Fault* fault = broken(Sign::lost_device, Break::device_removed)) {
        fault->set(ENODEV, "RDMA device %s, which led to %s, was removed; check rdma link",
                   domain_ ? device().name() : "in use", peer_text_.c_str());
    }
}

Fault* VerbsQueuePair::broken(Sign sign, Break kind) noexcept {
    if (sign <= sign_) {
        return nullptr;
    }
    // No descriptor need announce the break, or the completions that came before it.
    pending_ = true;
    if (std::exchange(sign_, sign) == Sign::none) {
        cause_ = &broken_by();
        // After a change of user, whichever call into the kernel comes first fails in its own way.
        if (domain_ && device().check_credentials_changed()) {
            sign_ = Sign::lost_device;
            set_break_kind(Break::credentials_changed);
            cause_->set(EACCES, "the process changed its user, so %s must be opened again",
                        device().name());
            return nullptr;
        }
    }
    set_break_kind(kind);
    return cause_;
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
    if (offered_) {
        rdma_disconnect(id_.get());
    } else if (passive_) {
        rdma_reject(id_.get(), nullptr, 0);
    }
    // That does not stop a queue pair of our own. On iWARP it would even let the send queue drain,
    // which would wait on the peer.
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
