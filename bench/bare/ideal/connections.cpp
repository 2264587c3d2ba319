// The connection manager. Each step succeeds at once, and nothing leaves the process.

#include <rdma/rdma_cma.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <deque>

#include "bench/bare/ideal/device.hpp"

namespace ideal {
namespace {

/// RFC 8797 §4: version 1, remote invalidation, and 4 KiB inline each way, as Linux's server says.
constexpr std::array<std::uint8_t, 8> private_data{0xf6, 0xab, 0x0e, 0x18, 1, 1, 3, 3};

struct EventChannel : rdma_event_channel {
    std::deque<rdma_cm_event> events;
};

int report(rdma_cm_id* id, rdma_cm_event_type type) {
    rdma_cm_event event{.id = id, .event = type};
    event.param.conn.private_data = private_data.data();
    event.param.conn.private_data_len = private_data.size();
    static_cast<EventChannel*>(id->channel)->events.push_back(event);
    return eventfd_write(id->channel->fd, 1);
}

}  // namespace
}  // namespace ideal

rdma_event_channel* rdma_create_event_channel() {
    return new ideal::EventChannel{{eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE)}};
}

void rdma_destroy_event_channel(rdma_event_channel* channel) {
    close(channel->fd);
    delete static_cast<ideal::EventChannel*>(channel);
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
    if (eventfd_t one = 0; eventfd_read(channel->fd, &one) != 0) {
        return -1;
    }
    auto& events = static_cast<ideal::EventChannel*>(channel)->events;
    *event = new rdma_cm_event(events.front());
    events.pop_front();
    return 0;
}

int rdma_ack_cm_event(rdma_cm_event* event) {
    delete event;
    return 0;
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* owner,
                   rdma_port_space space) {
    *id = new rdma_cm_id{.channel = channel, .context = owner, .ps = space};
    return 0;
}

int rdma_destroy_id(rdma_cm_id* id) {
    delete id;
    return 0;
}

int rdma_resolve_addr(rdma_cm_id* id, sockaddr* /*source*/, sockaddr* server, int /*timeout*/) {
    const std::size_t size =
        server->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    std::memcpy(&id->route.addr.src_storage, server, size);
    std::memcpy(&id->route.addr.dst_storage, server, size);
    id->verbs = ideal::connection_managers_context();
    id->port_num = 1;
    return ideal::report(id, RDMA_CM_EVENT_ADDR_RESOLVED);
}

int rdma_resolve_route(rdma_cm_id* id, int /*timeout*/) {
    return ideal::report(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

int rdma_init_qp_attr(rdma_cm_id* /*id*/, ibv_qp_attr* /*attributes*/, int* mask) {
    *mask = 0;
    return 0;
}

int rdma_connect(rdma_cm_id* id, rdma_conn_param* /*offer*/) {
    return ideal::report(id, RDMA_CM_EVENT_CONNECT_RESPONSE);
}

int rdma_establish(rdma_cm_id* /*id*/) {
    return 0;
}

int rdma_disconnect(rdma_cm_id* /*id*/) {
    return 0;
}
