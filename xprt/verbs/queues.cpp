#include "xprt/verbs/queues.hpp"

#include <algorithm>
#include <cerrno>

namespace xprtrdma::xprt::verbs {
namespace {

// No device reports its limit for inline data, and none is known to take more than this.
constexpr std::uint32_t most_inline_data = 1024;
constexpr std::uint32_t inline_data_step = 16;

QueueSizes clamped(QueueSizes wanted, const ibv_device_attr& limits) {
    const auto entries = static_cast<std::uint32_t>(limits.max_qp_wr);
    // A failure completes every request, signalled or not, and all must fit the completion queue.
    const auto completions = static_cast<std::uint32_t>(limits.max_cqe);
    const std::uint32_t receive =
        std::max(1U, std::min({wanted.receive, entries, completions / 2}));
    const std::uint32_t send =
        std::max(1U, std::min({wanted.send, entries, completions - receive}));
    return {send, receive, std::min(wanted.inline_data, most_inline_data)};
}

}  // namespace

Queues::Queues(const ProtectionDomain& device, Poller& poller, rdma_cm_id* id, QueueSizes wanted)
    : id_(id),
      sizes_(clamped(wanted, device.limits())),
      completions_(device, poller, sizes_.send + sizes_.receive),
      requests_(sizes_),
      qp_(make_qp(device)) {}

Queues::~Queues() {
    if (id_ != nullptr) {
        id_->qp = nullptr;
    }
}

Owned<ibv_qp> Queues::make_qp(const ProtectionDomain& device) {
    for (;;) {
        ibv_qp_init_attr attributes{};
        attributes.send_cq = attributes.recv_cq = completions_.get();
        attributes.cap = {sizes_.send, sizes_.receive, 1, 1, sizes_.inline_data};
        attributes.qp_type = IBV_QPT_RC;
        ibv_qp* qp = nullptr;
        if (id_ == nullptr) {
            qp = ibv_create_qp(device.pd(), &attributes);
        } else if (rdma_create_qp(id_, device.pd(), &attributes) == 0) {
            qp = id_->qp;
        }
        if (qp != nullptr) {
            sizes_.inline_data = std::min(sizes_.inline_data, attributes.cap.max_inline_data);
            return Owned<ibv_qp>(qp);
        }
        if (sizes_.inline_data > 0) {
            sizes_.inline_data = (sizes_.inline_data - 1) / inline_data_step * inline_data_step;
        } else if (errno == EINVAL && sizes_.send > 1) {
            // max_qp_wr counts the smallest requests, and a bind is larger.
            sizes_.send /= 2;
        } else {
            device.refuse_queue("queue pair", sizes_.send + sizes_.receive, errno);
        }
    }
}

void Queues::stop() noexcept {
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_ERR;
    ibv_modify_qp(qp_.get(), &attributes, IBV_QP_STATE);
}

}  // namespace xprtrdma::xprt::verbs
