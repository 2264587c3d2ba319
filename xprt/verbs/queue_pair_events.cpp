// What the connection manager and the device report to a VerbsQueuePair, and how that breaks it.

#include <cerrno>

#include "xprt/verbs/faults.hpp"
#include "xprt/verbs/queue_pair.hpp"

namespace xprtrdma::xprt::verbs {

void VerbsQueuePair::read_events() noexcept {
    while (const auto event = id_->next_event()) {
        driver_connecting_ = false;
        handle(*event);
    }
    if (Fault* fault = id_->refused() ? broken(Sign::cause) : nullptr) {
        fault->set(EACCES, "the process changed its user while connecting to %s; connect again",
                   peer_text_.c_str());
    }
}

void VerbsQueuePair::handle(const rdma_cm_event& event) noexcept {
    switch (event.event) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        resolve_route();
        break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        if (state() == State::resolving) {
            take_device();
        }
        break;
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
        // The deadline is the caller's, so a step that has only timed out is begun again.
        if (event.status != -ETIMEDOUT) {
            unresolved(event.status < 0 ? -event.status : EHOSTUNREACH);
        } else if (event.event == RDMA_CM_EVENT_ROUTE_ERROR) {
            resolve_route();
        } else if (rdma_resolve_addr(id_->get(), nullptr, const_cast<sockaddr*>(peer_.get()),
                                     resolve_timeout_ms) != 0) {
            unresolved(errno);
        }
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
        rejected(event.status);
        break;
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_CONNECT_ERROR:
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

void VerbsQueuePair::resolve_route() noexcept {
    const auto timeout_ms = static_cast<int>(shared_.settings.route_timeout.count());
    if (state() == State::resolving && rdma_resolve_route(id_->get(), timeout_ms) != 0) {
        unresolved(errno);
    }
}

void VerbsQueuePair::unresolved(int code) noexcept {
    // The device may have gone while no id of ours was on it to be told.
    if (!is_shortage(code)) {
        id_->suspect_removal();
    }
    if (Fault* fault = broken(Sign::cause)) {
        no_route(*fault, code, peer_text_.c_str());
    }
}

void VerbsQueuePair::rejected(int status) noexcept {
    // A client that rejects our acceptance has given up; it is no server that refused.
    if (passive_) {
        return refused_to_connect(ECONNRESET);
    }
    const Break kind =
        status == stale_connection_reject ? Break::stale_connection : Break::connection;
    if (Fault* fault = broken(Sign::cause, kind)) {
        connection_rejected(*fault, status, peer_text_.c_str(), peer_.port());
    }
}

void VerbsQueuePair::on_failure(ibv_event_type event) noexcept {
    if (event == IBV_EVENT_DEVICE_FATAL) {
        return device_removed();
    }
    // QP_FATAL can also follow a failed request, whose completion says more.
    if (Fault* fault = broken(event == IBV_EVENT_QP_FATAL ? Sign::fatal : Sign::cause)) {
        queue_failed(*fault, event, device().name(), peer_text_.c_str());
    }
}

void VerbsQueuePair::on_link_change() noexcept {
    const std::uint8_t port = id_->get()->port_num;
    if (Fault* fault =
            device().port_is_down(port) ? broken(Sign::cause, Break::port_down) : nullptr) {
        fault->set(ENETDOWN,
                   "port %u of %s, which led to %s, is down; check the cable and rdma link", port,
                   device().name(), peer_text_.c_str());
    }
}

void VerbsQueuePair::device_removed() noexcept {
    id_->suspect_removal();
    if (domain_) {
        device().mark_lost();
    }
    if (Fault* fault = broken(Sign::lost_device, Break::device_removed)) {
        fault->set(ENODEV, "RDMA device %s, which led to %s, was removed; check rdma link",
                   domain_ ? device().name() : "in use", peer_text_.c_str());
    }
}

Fault* VerbsQueuePair::broken(Sign sign, Break kind) noexcept {
    // A flush or a hang-up may be the effect of something that only an asynchronous event names.
    if (sign < Sign::fatal && sign_ == Sign::none && device_events_) {
        device_events_->read_events();
    }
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

}  // namespace xprtrdma::xprt::verbs
