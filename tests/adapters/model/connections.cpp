// The connection manager: which queue pairs face each other, and the events that a test has armed.

#include "tests/adapters/model/verbs.hpp"

namespace adapter {
namespace {

QueuePair* queue_pair_of(rdma_cm_id* id, const rdma_conn_param* parameters) {
    if (id->qp != nullptr || parameters == nullptr) {
        return find(state().queue_pairs, id->qp);
    }
    for (auto& [qp, pair] : state().queue_pairs) {
        if (qp->context->device == id->verbs->device && qp->qp_num == parameters->qp_num &&
            !state().contexts.at(qp->context).inherited) {
            return &pair;
        }
    }
    return nullptr;
}

void note_connection(rdma_cm_id* id, const rdma_conn_param* parameters) {
    QueuePair* pair = queue_pair_of(id, parameters);
    if (pair == nullptr) {
        return;
    }
    const std::uint16_t local = rdma_get_src_port(id);
    const std::uint16_t remote = rdma_get_dst_port(id);
    for (auto& [qp, other] : state().queue_pairs) {
        if (other.ports == std::pair(remote, local) && other.peer == nullptr && !other.failed &&
            !state().contexts.at(qp->context).inherited) {
            other.peer = pair;
            pair->peer = &other;
            break;
        }
    }
    pair->id = id;
    pair->ports = {local, remote};
}

}  // namespace

EXPORTED void adapter_reject_connections(int reason, unsigned count) {
    const Lock lock;
    state().reject_reason = reason;
    state().rejects_left = count;
}

EXPORTED int rdma_connect(rdma_cm_id* id, rdma_conn_param* parameters) {
    {
        const Lock lock;
        ++state().counts.connects;
        state().counts.rnr_retries = parameters != nullptr ? parameters->rnr_retry_count : 0;
        state().connecting.insert(id);
        note_connection(id, parameters);
    }
    return REAL(rdma_connect, "RDMACM_1.0")(id, parameters);
}

EXPORTED int rdma_accept(rdma_cm_id* id, rdma_conn_param* parameters) {
    {
        const Lock lock;
        // An earlier id at this address may have gone without an answer.
        state().connecting.erase(id);
        note_connection(id, parameters);
    }
    return REAL(rdma_accept, "RDMACM_1.0")(id, parameters);
}

EXPORTED int rdma_disconnect(rdma_cm_id* id) {
    {
        const Lock lock;
        for (auto& [qp, pair] : state().queue_pairs) {
            pair.closing = pair.closing || (pair.id == id && !pair.failed);
        }
    }
    return REAL(rdma_disconnect, "RDMACM_1.0")(id);
}

EXPORTED int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** found) {
    if (const int code = REAL(rdma_get_cm_event, "RDMACM_1.0")(channel, found)) {
        return code;
    }
    const Lock lock;
    rdma_cm_event& event = **found;
    const bool accepted =
        state().connecting.erase(event.id) != 0 &&
        (event.event == RDMA_CM_EVENT_CONNECT_RESPONSE || event.event == RDMA_CM_EVENT_ESTABLISHED);
    if (accepted && state().rejects_left > 0) {
        // core/cm.c rejects with reason 10 when it still knows a connection of that queue pair.
        --state().rejects_left;
        event.event = RDMA_CM_EVENT_REJECTED;
        event.status = state().reject_reason;
        event.param.conn = {};
    } else if (event.event == RDMA_CM_EVENT_ADDR_RESOLVED && port_is_down(event.id->verbs)) {
        event.event = RDMA_CM_EVENT_ADDR_ERROR;
        event.status = -ENETUNREACH;
    }
    return 0;
}

}  // namespace adapter
