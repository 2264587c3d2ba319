#include "xprt/verbs/completion_queue.hpp"

#include <unistd.h>

#include <cerrno>

#include "base/fault.hpp"

namespace xprtrdma::xprt::verbs {
namespace {

Owned<ibv_comp_channel> make_channel(const Device& device) {
    Owned<ibv_comp_channel> channel(ibv_create_comp_channel(device.context()));
    if (!channel) {
        throw Error(errno, "cannot create a completion channel on %s: %s; check ulimit -n",
                    device.name(), describe(errno));
    }
    return channel;
}

/// The process's queues take the device's interrupts in turn. Each process begins elsewhere, so
/// that those with one connection do not all use the same.
int next_vector(const Device& device) noexcept {
    static constinit std::atomic<unsigned> queues_made = 0;
    const auto vectors = static_cast<unsigned>(std::max(device.context()->num_comp_vectors, 1));
    return static_cast<int>((static_cast<unsigned>(getpid()) + queues_made++) % vectors);
}

Owned<ibv_cq> make_armed_queue(const Device& device, ibv_comp_channel& channel,
                               std::uint32_t entries) {
    Owned<ibv_cq> cq(ibv_create_cq(device.context(), static_cast<int>(entries), nullptr, &channel,
                                   next_vector(device)));
    if (const int code = cq ? ibv_req_notify_cq(cq.get(), 0) : errno; !cq || code != 0) {
        device.refuse_queue("completion queue", entries, code);
    }
    return cq;
}

}  // namespace

CompletionQueue::CompletionQueue(const Device& device, Poller& poller, std::uint32_t entries)
    : channel_(make_channel(device)),
      cq_(make_armed_queue(device, *channel_, entries)),
      watch_(std::in_place, poller, made_nonblocking(channel_->fd), EPOLLIN | EPOLLET) {}

CompletionQueue::~CompletionQueue() {
    // An acknowledgement takes a lock, and only ibv_destroy_cq waits for it, so one serves for all.
    // The library's count wraps as this one does.
    ibv_ack_cq_events(cq_.get(), unacknowledged_);
}

bool CompletionQueue::rearm() noexcept {
    // Arming once yields one event, so there is no second to read.
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    if (ibv_get_cq_event(channel_.get(), &cq, &context) != 0) {
        return errno == EAGAIN || errno == EINTR;
    }
    ++unacknowledged_;
    return ibv_req_notify_cq(cq, 0) == 0;
}

}  // namespace xprtrdma::xprt::verbs
