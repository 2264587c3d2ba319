// The memory that a work request touches, at this end and at the other.

#include <algorithm>

#include "tests/adapters/model/verbs.hpp"

namespace adapter {
namespace {

/// What the adapter would read now. Empty if the memory is not registered.
std::span<const std::byte> bytes_at(const QueuePair& pair, const ibv_sge& source) {
    const Region* region = find_region(pair.qp->pd, source.lkey);
    if (region == nullptr || !region->holds(source.addr, source.length)) {
        return {};
    }
    return {region->memory + (source.addr - region->seen.address), source.length};
}

const Window* bound_window(const QueuePair& target, std::uint32_t key) {
    const Window* window = find_window(target.qp->context, key);
    return window != nullptr && window->owner == target.qp && window->key == key ? window : nullptr;
}

bool target_allows(const QueuePair& target, const ibv_send_wr& request, std::uint64_t length) {
    if (request.opcode == IBV_WR_SEND_WITH_INV) {
        return bound_window(target, request.invalidate_rkey) != nullptr;
    }
    const bool reading = request.opcode == IBV_WR_RDMA_READ;
    if ((!reading && request.opcode != IBV_WR_RDMA_WRITE) || length == 0) {
        return true;
    }
    Region lent;
    if (const Window* window = bound_window(target, request.wr.rdma.rkey)) {
        lent.seen = {window->range.addr, window->range.length, window->range.mw_access_flags};
    } else if (const Region* region = find_region(target.qp->pd, request.wr.rdma.rkey)) {
        lent = *region;
    }
    const unsigned needed = reading ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
    return (lent.seen.access & needed) != 0 && lent.holds(request.wr.rdma.remote_addr, length);
}

}  // namespace

bool check_local(QueuePair& pair, std::span<const ibv_sge> memory, unsigned use) {
    const bool iwarp = pair.qp->context->device->transport_type == IBV_TRANSPORT_IWARP;
    for (const ibv_sge& part : memory) {
        Region* region = find_region(pair.qp->pd, part.lkey);
        if (region == nullptr || !region->holds(part.addr, part.length)) {
            violate(rules::local_key);
            return false;
        }
        region->seen.uses |= use;
        if (use == ADAPTER_USE_READ_SINK && iwarp &&
            (region->seen.access & IBV_ACCESS_REMOTE_WRITE) == 0) {
            violate(rules::read_sink);
            return false;
        }
    }
    return true;
}

// The model cannot see the requests of a peer in another process or in the kernel. Those get only
// the software device's checks, and rxe's go by the region's bounds and not by the window's.
bool check_remote(QueuePair& pair, const ibv_send_wr& request, std::uint64_t length) {
    QueuePair* target = pair.peer;
    if (target == nullptr || target->failed || target_allows(*target, request, length)) {
        return true;
    }
    violate(rules::remote_access);
    const adapter_profile& profile = state().profile;
    const int event =
        request.opcode == IBV_WR_RDMA_WRITE ? profile.bad_write_event : profile.bad_access_event;
    raise_event(target->qp->context, {{.qp = target->qp}, static_cast<ibv_event_type>(event)});
    return false;
}

void watch_send(QueuePair& pair, std::uint64_t serial, std::span<const ibv_sge> memory) {
    for (const ibv_sge& part : memory) {
        const std::span bytes = bytes_at(pair, part);
        pair.unread.push_back({serial, part, {bytes.begin(), bytes.end()}});
    }
}

// The software device often reads a Send in time by luck. This finds the change all the same.
void check_unread_sends(QueuePair& pair) {
    const auto changed = [&](const UnreadSend& send) {
        const std::span now = bytes_at(pair, send.source);
        return now.size() != send.bytes.size() ||
               (!now.empty() && std::memcmp(now.data(), send.bytes.data(), now.size()) != 0);
    };
    if (!pair.failed && std::ranges::any_of(pair.unread, changed)) {
        pair.unread.clear();
        violate(rules::send_in_flight);
    }
}

}  // namespace adapter
