// Making and destroying queue pairs and completion queues.

#include <sys/mman.h>
#include <unistd.h>

#include "tests/adapters/model/verbs.hpp"

namespace adapter {
namespace {

/// Pins as much memory as a queue would, so that the kernel charges it with the process's regions.
/// False, with errno set, if it cannot.
bool lock_queue(ibv_context* context, std::size_t bytes, ibv_mr*& locked) {
    if (bytes == 0) {
        return true;
    }
    ibv_pd*& pd = state().contexts.at(context).queue_domain;
    pd = pd != nullptr ? pd : ibv_alloc_pd(context);
    if (pd == nullptr) {
        return false;
    }
    const auto page = static_cast<std::size_t>(getpagesize());
    const std::size_t size = (bytes + page - 1) / page * page;
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        return false;
    }
    locked = REAL(ibv_reg_mr_iova2, "IBVERBS_1.8")(pd, memory, size, 0, 0);
    if (locked == nullptr) {
        munmap(memory, size);
        violate(rules::locked_queues);
        ++state().counts.refused_queues;
        return false;
    }
    state().queue_bytes += size;
    return true;
}

/// Leaves errno alone.
void unlock_queue(ibv_mr* locked) {
    if (locked != nullptr) {
        const int code = errno;
        const ibv_mr was = *locked;
        REAL(ibv_dereg_mr, "IBVERBS_1.1")(locked);
        munmap(was.addr, was.length);
        state().queue_bytes -= was.length;
        errno = code;
    }
}

/// Another thread may be about to acknowledge an event, so this gives it a second.
void await_acknowledgements(ibv_qp* qp) {
    for (int waited_ms = 0;; ++waited_ms) {
        {
            const Lock lock;
            drop_events(qp);
            if (state().queue_pairs.at(qp).unacknowledged == 0) {
                return;
            }
            if (waited_ms == 1000) {
                return violate(rules::event_acknowledged);
            }
        }
        usleep(1000);
    }
}

void remember_queue_pair(QueuePair known) {
    ibv_qp* qp = known.qp;
    QueuePair& pair = state().queue_pairs[qp] = std::move(known);
    for (ibv_cq* cq : {qp->send_cq, qp->recv_cq}) {
        state().completion_queues.at(cq).users[qp->qp_num] = &pair;
    }
}

QueuePair forget_queue_pair(ibv_qp* qp) {
    drop_events(qp);
    QueuePair pair = std::move(state().queue_pairs.extract(qp).mapped());
    for (ibv_cq* cq : {qp->send_cq, qp->recv_cq}) {
        state().completion_queues.at(cq).users.erase(qp->qp_num);
    }
    if (QueuePair* peer = std::exchange(pair.peer, nullptr)) {
        peer->peer = nullptr;
    }
    return pair;
}

}  // namespace

EXPORTED ibv_cq* ibv_create_cq(ibv_context* context, int entries, void* cq_context,
                               ibv_comp_channel* channel, int vector) {
    const Lock lock;
    if (vector < 0 || vector >= ADAPTER_VECTORS) {
        return fail_with(EINVAL);
    }
    ++state().counts.queues_on_vector[vector];
    const CompletionLayout layout = lay_out_completion_queue(entries);
    CompletionQueue known;
    if (!lock_queue(context, layout.locked_bytes, known.locked)) {
        return nullptr;
    }
    ibv_cq* cq =
        REAL(ibv_create_cq, "IBVERBS_1.1")(context, layout.entries, cq_context, channel, 0);
    if (cq == nullptr) {
        unlock_queue(known.locked);
        return nullptr;
    }
    cq->cqe = layout.entries;
    state().completion_queues[cq] = known;
    return cq;
}

// Destroying waits for acknowledgements, so it runs without the lock. The object is forgotten
// first, because another thread may be given its address as soon as it is freed.
EXPORTED int ibv_destroy_cq(ibv_cq* cq) {
    CompletionQueue known;
    {
        const Lock lock;
        if (!state().completion_queues.at(cq).users.empty()) {
            return EBUSY;
        }
        known = state().completion_queues.extract(cq).mapped();
    }
    const int code = REAL(ibv_destroy_cq, "IBVERBS_1.1")(cq);
    const Lock lock;
    if (code != 0) {
        state().completion_queues[cq] = known;
    } else {
        unlock_queue(known.locked);
    }
    return code;
}

EXPORTED ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* attributes) {
    const Lock lock;
    if (state().profile.lacks_reliable_connections && attributes->qp_type == IBV_QPT_RC) {
        return fail_with(EOPNOTSUPP);
    }
    const std::optional<QueueLayout> layout = lay_out_queue_pair(attributes->cap);
    if (!layout) {
        return fail_with(state().profile.leaves_errno ? errno : EINVAL);
    }
    QueuePair known{.granted = layout->cap};
    if (!lock_queue(pd->context, layout->locked_bytes, known.locked)) {
        return nullptr;
    }
    ibv_qp_init_attr real = *attributes;
    real.cap = layout->cap;
    real.cap.max_inline_data = state().profile.ignores_inline ? 0 : real.cap.max_inline_data;
    known.qp = REAL(ibv_create_qp, "IBVERBS_1.1")(pd, &real);
    if (known.qp == nullptr) {
        unlock_queue(known.locked);
        return nullptr;
    }
    attributes->cap = layout->cap;
    remember_queue_pair(known);
    return known.qp;
}

EXPORTED int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attributes, int fields) {
    if (const Lock lock; (fields & IBV_QP_STATE) != 0 && attributes->qp_state == IBV_QPS_ERR) {
        QueuePair& pair = state().queue_pairs.at(qp);
        pair.failed = true;
        if (pair.closing && state().profile.closes_gracefully) {
            violate(rules::abort_first);
            return EINVAL;
        }
    }
    const int code = REAL(ibv_modify_qp, "IBVERBS_1.1")(qp, attributes, fields);
    if (const Lock lock; code == 0 && (fields & IBV_QP_TIMEOUT) != 0) {
        state().counts.ack_timeout = attributes->timeout;
    }
    return code;
}

EXPORTED int ibv_destroy_qp(ibv_qp* qp) {
    await_acknowledgements(qp);
    QueuePair known;
    {
        const Lock lock;
        known = forget_queue_pair(qp);
    }
    const int code = REAL(ibv_destroy_qp, "IBVERBS_1.1")(qp);
    const Lock lock;
    if (code != 0) {
        remember_queue_pair(std::move(known));
    } else {
        unlock_queue(known.locked);
    }
    return code;
}

}  // namespace adapter
