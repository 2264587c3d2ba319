#pragma once

#include "xprt/verbs/completion_queue.hpp"
#include "xprt/verbs/work_requests.hpp"

namespace xprtrdma::xprt::verbs {

/// What QueuePair::create allocates: an ibv_qp, its completion queue and its scratch.
class Queues : Immovable {
public:
    /// The queue pair is left in the state RESET. Throws Error.
    Queues(const ProtectionDomain& domain, Poller& poller, QueueSizes wanted);

    [[nodiscard]] const QueueSizes& sizes() const noexcept { return sizes_; }
    [[nodiscard]] ibv_qp* qp() const noexcept { return qp_.get(); }
    [[nodiscard]] CompletionQueue& completions() noexcept { return completions_; }
    [[nodiscard]] WorkRequests& requests() noexcept { return requests_; }
    WorkRequests::Refusal post() noexcept { return requests_.post(qp(), device_); }

    /// Moves the queue pair to INIT, with the attributes that the connection manager has for `id`.
    /// librdmacm does that only for a queue pair on its own context. Returns 0 or an errno.
    int initialise(rdma_cm_id* id) noexcept;
    /// Moves it on to RTS in the same way. `accepting` is what a passive side is about to answer.
    int start(rdma_cm_id* id, const rdma_conn_param* accepting = nullptr) noexcept;
    /// Enters the error state, in which the device starts no more work.
    void stop() noexcept;

private:
    int enter(ibv_qp_state state, rdma_cm_id* id, const rdma_conn_param* accepting) noexcept;
    Owned<ibv_qp> make_qp(const ProtectionDomain& domain);

    Device& device_;
    QueueSizes sizes_;
    CompletionQueue completions_;
    WorkRequests requests_;
    Owned<ibv_qp> qp_;
};

}  // namespace xprtrdma::xprt::verbs
