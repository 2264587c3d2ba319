// ibv_post_send and ibv_post_recv. The driver may refuse a request, and the adapter may fail one
// that the driver took. What is left goes to the software device as one chain.

#include <algorithm>
#include <numeric>

#include "tests/adapters/model/verbs.hpp"

namespace adapter {
namespace {

template <typename WorkRequest>
std::span<const ibv_sge> memory_of(const WorkRequest& request) {
    return {request.sg_list, static_cast<std::size_t>(request.num_sge)};
}

std::uint64_t length_of(const ibv_send_wr& request) {
    const std::span memory = memory_of(request);
    return std::accumulate(
        memory.begin(), memory.end(), std::uint64_t{0},
        [](std::uint64_t sum, const ibv_sge& part) { return sum + part.length; });
}

bool copied_at_post(const ibv_send_wr& request) {
    return (request.send_flags & IBV_SEND_INLINE) != 0 && !state().profile.ignores_inline;
}

bool driver_has_opcode(const ibv_send_wr& request) {
    switch (request.opcode) {
    case IBV_WR_SEND_WITH_INV:
        return state().profile.send_with_invalidate != ADAPTER_SEND_WITH_INVALIDATE_REFUSED;
    case IBV_WR_LOCAL_INV:
        return state().profile.local_invalidate;
    case IBV_WR_BIND_MW:
        return bind_outcome(request) != ADAPTER_BIND_REFUSED;
    default:
        return true;
    }
}

int refuse(const Rule& rule, int code) {
    violate(rule);
    ++state().counts.refused_posts;
    return state().profile.negative_errors ? -code : code;
}

/// 0 if the driver has a slot for one more request, else what it returns.
int check_room(const QueuePair& pair, std::size_t used, std::uint32_t slots) {
    if (pair.qp->state == IBV_QPS_ERR && state().profile.refuses_after_error) {
        return refuse(rules::error_state, EINVAL);
    }
    return used < slots ? 0 : refuse(rules::queue_full, ENOMEM);
}

int check_driver(const QueuePair& pair, const ibv_send_wr& request) {
    if (!driver_has_opcode(request)) {
        return refuse(rules::opcode, EINVAL);
    }
    if (copied_at_post(request) && length_of(request) > pair.granted.max_inline_data) {
        return refuse(rules::inline_limit, EINVAL);
    }
    const unsigned max_reads = state().profile.max_reads;
    if (request.opcode == IBV_WR_RDMA_READ && max_reads != 0 &&
        std::ranges::count_if(pair.sends, &Request::read) >= max_reads) {
        return refuse(rules::read_queue_full, EINVAL);
    }
    return check_room(pair, pair.sends.size(), pair.granted.max_send_wr);
}

void check_overrun(ibv_cq* cq) {
    std::size_t outstanding = 0;
    for (const auto& [number, user] : state().completion_queues.at(cq).users) {
        outstanding += user->qp->send_cq == cq ? user->sends.size() : 0;
        outstanding += user->qp->recv_cq == cq ? user->receives.size() : 0;
    }
    if (outstanding > static_cast<std::size_t>(cq->cqe)) {
        violate(rules::completion_overrun);
    }
}

void count_request(ibv_wr_opcode opcode) {
    adapter_counts& counts = state().counts;
    counts.sends += opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_INV ? 1 : 0;
    counts.sends_with_invalidate += opcode == IBV_WR_SEND_WITH_INV ? 1 : 0;
    counts.binds += opcode == IBV_WR_BIND_MW ? 1 : 0;
    counts.local_invalidations += opcode == IBV_WR_LOCAL_INV ? 1 : 0;
}

using Failure = std::optional<ibv_wc_status>;

Failure run_bind(QueuePair& pair, const ibv_send_wr& request) {
    switch (bind_outcome(request)) {
    case ADAPTER_BIND_FAILS:
        return IBV_WC_MW_BIND_ERR;
    case ADAPTER_BIND_FLUSHED:
        return IBV_WC_WR_FLUSH_ERR;
    case ADAPTER_BIND_DISCONNECTS:
        if (pair.id != nullptr) {
            rdma_disconnect(pair.id);
        }
        [[fallthrough]];
    case ADAPTER_BIND_SILENT:
        pair.silent = true;
        return {};
    default:
        return bind_window(pair, request) ? Failure() : IBV_WC_MW_BIND_ERR;
    }
}

/// Applies the adapter's rules to a request, and changes it into what the software device gets.
Failure run(QueuePair& pair, ibv_send_wr& request) {
    if (request.opcode == IBV_WR_BIND_MW) {
        return run_bind(pair, request);
    }
    if (request.opcode == IBV_WR_LOCAL_INV) {
        return invalidate_window(pair, request.invalidate_rkey) ? Failure() : IBV_WC_MW_BIND_ERR;
    }
    if (request.opcode == IBV_WR_SEND_WITH_INV &&
        state().profile.send_with_invalidate == ADAPTER_SEND_WITH_INVALIDATE_GARBLED) {
        violate(rules::garbled_opcode);
        return IBV_WC_LOC_QP_OP_ERR;
    }
    if (!copied_at_post(request)) {
        const unsigned use = request.opcode == IBV_WR_RDMA_READ    ? ADAPTER_USE_READ_SINK
                             : request.opcode == IBV_WR_RDMA_WRITE ? ADAPTER_USE_WRITE_SOURCE
                                                                   : ADAPTER_USE_MESSAGE;
        if (!check_local(pair, memory_of(request), use)) {
            return IBV_WC_LOC_PROT_ERR;
        }
        if (use == ADAPTER_USE_MESSAGE) {
            watch_send(pair, request.wr_id, memory_of(request));
        }
    }
    if (!check_remote(pair, request, length_of(request))) {
        // The peer's device refuses a key that names nothing, and ends the connection as it should.
        constexpr std::uint32_t no_key = 0xffffff00;
        request.wr.rdma.rkey = request.invalidate_rkey = no_key;
    }
    return {};
}

/// A request that the software device fails in its turn, which flushes all that follow.
ibv_send_wr doomed_request(std::uint64_t serial) {
    static ibv_sge unregistered{.addr = 1, .length = 1, .lkey = 0xffffff00};
    return {.wr_id = serial,
            .sg_list = &unregistered,
            .num_sge = 1,
            .opcode = IBV_WR_SEND,
            .send_flags = IBV_SEND_SIGNALED};
}

/// Takes a slot for a request. Returns what the software device must run for it, if anything.
std::optional<ibv_send_wr> take_send(QueuePair& pair, ibv_send_wr request) {
    count_request(request.opcode);
    Request& slot = pair.sends.emplace_back(
        Request{++state().last_serial, request.wr_id, request.opcode == IBV_WR_RDMA_READ});
    request.wr_id = slot.serial;
    if (!copied_at_post(request)) {
        request.send_flags &= ~unsigned{IBV_SEND_INLINE};
    }
    pair.silent = pair.silent || port_is_down(pair.qp->context);
    if (!pair.silent && !pair.failed) {
        slot.failure = run(pair, request);
        pair.failed = slot.failure.has_value();
    }
    if (pair.silent) {
        return {};
    }
    return pair.failed ? doomed_request(slot.serial) : request;
}

/// Posts `chain`, whose requests are the last of `slots`. If the software device refuses one, gives
/// back the slots from there on, and sets `bad` to its original, counting from `first`.
template <typename WorkRequest>
int forward(int (*post)(ibv_qp*, WorkRequest*, WorkRequest**), ibv_qp* qp,
            std::vector<WorkRequest>& chain, std::deque<Request>& slots, WorkRequest* first,
            WorkRequest** bad) {
    if (chain.empty()) {
        return 0;
    }
    for (WorkRequest& request : chain) {
        request.next = &request != &chain.back() ? &request + 1 : nullptr;
    }
    WorkRequest* refused = nullptr;
    const int code = post(qp, chain.data(), &refused);
    if (code != 0 && refused != nullptr) {
        std::erase_if(slots, [&](const Request& slot) { return slot.serial >= refused->wr_id; });
        for (*bad = first; refused != chain.data(); --refused) {
            *bad = (*bad)->next;
        }
    }
    return code;
}

}  // namespace

int post_send(ibv_qp* qp, ibv_send_wr* first, ibv_send_wr** bad) {
    const Lock lock;
    QueuePair& pair = state().queue_pairs.at(qp);
    ++state().counts.send_posts;
    check_unread_sends(pair);
    std::vector<ibv_send_wr> chain;
    int refusal = 0;
    for (ibv_send_wr* request = first; request != nullptr && refusal == 0;
         request = request->next) {
        refusal = check_driver(pair, *request);
        if (refusal != 0) {
            *bad = request;
        } else if (const auto taken = take_send(pair, *request)) {
            chain.push_back(*taken);
        }
    }
    check_overrun(qp->send_cq);
    const int code =
        forward(state().contexts.at(qp->context).real.post_send, qp, chain, pair.sends, first, bad);
    return code != 0 ? code : refusal;
}

int post_recv(ibv_qp* qp, ibv_recv_wr* first, ibv_recv_wr** bad) {
    const Lock lock;
    QueuePair& pair = state().queue_pairs.at(qp);
    ++state().counts.receive_posts;
    std::vector<ibv_recv_wr> chain;
    int refusal = 0;
    for (ibv_recv_wr* request = first; request != nullptr && refusal == 0;
         request = request->next) {
        refusal = check_room(pair, pair.receives.size(), pair.granted.max_recv_wr);
        if (refusal != 0) {
            *bad = request;
        } else {
            check_local(pair, memory_of(*request), ADAPTER_USE_MESSAGE);
            pair.receives.push_back({++state().last_serial, request->wr_id});
            chain.emplace_back(*request).wr_id = pair.receives.back().serial;
        }
    }
    check_overrun(qp->recv_cq);
    const int code = forward(state().contexts.at(qp->context).real.post_recv, qp, chain,
                             pair.receives, first, bad);
    return code != 0 ? code : refusal;
}

}  // namespace adapter
