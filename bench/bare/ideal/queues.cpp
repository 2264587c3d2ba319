// Queue pairs and completion queues. An eventfd stands for the completion interrupt.

#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "bench/bare/ideal/device.hpp"
#include "bench/bare/ideal/server.hpp"

namespace ideal {
namespace {

/// It cannot overflow, because a client keeps within the sizes that ibv_query_device gives.
template <typename Entry>
class Ring {
public:
    [[nodiscard]] bool empty() const { return taken_ == added_; }
    Entry& add(const Entry& entry) { return entries_[added_++ % queue_capacity] = entry; }
    const Entry& take() { return entries_[taken_++ % queue_capacity]; }

private:
    std::uint32_t added_ = 0;
    std::uint32_t taken_ = 0;
    std::array<Entry, queue_capacity> entries_;
};

struct CompletionQueue : ibv_cq {
    Ring<ibv_wc> completions;
    bool armed = false;
};

/// It serves one queue, which is all that the library puts on a channel.
struct Channel : ibv_comp_channel {
    ibv_cq* queue = nullptr;
};

struct QueuePair : ibv_qp {
    struct Receive {
        std::uint64_t id;
        std::uint64_t address;
    };
    Ring<Receive> receives;
};

std::uint32_t* words_at(std::uint64_t address) {
    return reinterpret_cast<std::uint32_t*>(address);  // NOLINT(performance-no-int-to-ptr)
}

void complete(ibv_cq* cq, const ibv_wc& completion) {
    auto& queue = *static_cast<CompletionQueue*>(cq);
    queue.completions.add(completion);
    if (std::exchange(queue.armed, false)) {
        eventfd_write(queue.channel->fd, 1);
    }
}

/// The library puts all of a call but its payload in the first part of the Send.
void deliver(QueuePair& pair, const ibv_send_wr& send) {
    if (pair.receives.empty()) {
        give_up("a call with no receive for its reply");
    }
    const QueuePair::Receive receive = pair.receives.take();
    const Reply reply = answer(words_at(send.sg_list->addr), words_at(receive.address));
    ibv_wc completion{.wr_id = receive.id, .opcode = IBV_WC_RECV, .byte_len = reply.length};
    if ((reply.only_key & window_bit) != 0) {
        completion.wc_flags = IBV_WC_WITH_INV;
        completion.invalidated_rkey = reply.only_key;
    }
    complete(pair.recv_cq, completion);
}

int post_send(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** /*refused*/) {
    for (; request != nullptr; request = request->next) {
        if ((request->send_flags & IBV_SEND_SIGNALED) != 0) {
            complete(qp->send_cq, {.wr_id = request->wr_id, .opcode = IBV_WC_SEND});
        }
        if (request->opcode == IBV_WR_SEND) {
            deliver(*static_cast<QueuePair*>(qp), *request);
        }
    }
    return 0;
}

int post_receive(ibv_qp* qp, ibv_recv_wr* request, ibv_recv_wr** /*refused*/) {
    for (; request != nullptr; request = request->next) {
        static_cast<QueuePair*>(qp)->receives.add({request->wr_id, request->sg_list->addr});
    }
    return 0;
}

int poll_queue(ibv_cq* cq, int room, ibv_wc* found) {
    Ring<ibv_wc>& completions = static_cast<CompletionQueue*>(cq)->completions;
    int count = 0;
    for (; count < room && !completions.empty(); ++count) {
        found[count] = completions.take();
    }
    return count;
}

int arm_queue(ibv_cq* cq, int /*solicited_only*/) {
    static_cast<CompletionQueue*>(cq)->armed = true;
    return 0;
}

}  // namespace

void add_queue_operations(ibv_context_ops& operations) {
    operations.post_send = post_send;
    operations.post_recv = post_receive;
    operations.poll_cq = poll_queue;
    operations.req_notify_cq = arm_queue;
}

}  // namespace ideal

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
    return new ideal::Channel{{.context = context, .fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE)}};
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
    close(channel->fd);
    delete static_cast<ideal::Channel*>(channel);
    return 0;
}

ibv_cq* ibv_create_cq(ibv_context* context, int entries, void* owner, ibv_comp_channel* channel,
                      int /*vector*/) {
    auto* const queue = new ideal::CompletionQueue{
        {.context = context, .channel = channel, .cq_context = owner, .cqe = entries}};
    static_cast<ideal::Channel*>(channel)->queue = queue;
    return queue;
}

int ibv_destroy_cq(ibv_cq* cq) {
    delete static_cast<ideal::CompletionQueue*>(cq);
    return 0;
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** owner) {
    *cq = static_cast<ideal::Channel*>(channel)->queue;
    *owner = (*cq)->cq_context;
    eventfd_t one = 0;
    return eventfd_read(channel->fd, &one);
}

void ibv_ack_cq_events(ibv_cq* /*cq*/, unsigned /*count*/) {}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* wanted) {
    return new ideal::QueuePair{
        {.context = pd->context, .pd = pd, .send_cq = wanted->send_cq, .recv_cq = wanted->recv_cq}};
}

int ibv_modify_qp(ibv_qp* /*qp*/, ibv_qp_attr* /*attributes*/, int /*mask*/) {
    return 0;
}

int ibv_destroy_qp(ibv_qp* qp) {
    delete static_cast<ideal::QueuePair*>(qp);
    return 0;
}
