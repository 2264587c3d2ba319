#pragma once

#include "xprt/verbs/completion_queue.hpp"
#include "xprt/verbs/work_requests.hpp"

namespace xprtrdma::xprt::verbs {

/// What QueuePair::create allocates: an ibv_qp, its completion queue and its scratch.
class Queues : Immovable {
public:
    /// librdmacm moves the queue pair through its states if there is an `id`. Throws Error.
    Queues(const ProtectionDomain& device, Poller& poller, rdma_cm_id* id, QueueSizes wanted);
    ~Queues();

    [[nodiscard]] const QueueSizes& sizes() const noexcept { return sizes_; }
    [[nodiscard]] ibv_qp* qp() const noexcept { return qp_.get(); }
    [[nodiscard]] CompletionQueue& completions() noexcept { return completions_; }
    [[nodiscard]] WorkRequests& requests() noexcept { return requests_; }

    /// Enters the error state, in which the device starts no more work.
    void stop() noexcept;

private:
    Owned<ibv_qp> make_qp(const ProtectionDomain& device);

    rdma_cm_id* id_;
    QueueSizes sizes_;
    CompletionQueue completions_;
    WorkRequests requests_;
    Owned<ibv_qp> qp_;
};

}  // namespace xprtrdma::xprt::verbs
