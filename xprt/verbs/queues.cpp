#include "xprt/verbs/queues.hpp"

#include <algorithm>
#include <cerrno>

#include "base/memlock.hpp"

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

Queues::Queues(const ProtectionDomain& domain, Poller& poller, QueueSizes wanted)
    : device_(domain.device()),
      sizes_(clamped(wanted, domain.device().limits())),
      completions_(domain.device(), poller, sizes_.send + sizes_.receive),
      requests_(sizes_),
      qp_(make_qp(domain)) {}

Owned<ibv_qp> Queues::make_qp(const ProtectionDomain& domain) {
    for (;;) {
        ibv_qp_init_attr attributes{};
        attributes.send_cq = attributes.recv_cq = completions_.get();
        attributes.cap = {sizes_.send, sizes_.receive, 1, 1, sizes_.inline_data};
        attributes.qp_type = IBV_QPT_RC;
        // bnxt_re sets none when it finds a size too large.
        errno = EINVAL;
        if (ibv_qp* qp = ibv_create_qp(domain.pd(), &attributes)) {
            sizes_.inline_data = std::min(sizes_.inline_data, attributes.cap.max_inline_data);
            return Owned<ibv_qp>(qp);
        }
        if (sizes_.inline_data > 0 && !is_memlock_error(errno)) {
            sizes_.inline_data = (sizes_.inline_data - 1) / inline_data_step * inline_data_step;
        } else if (errno == EINVAL && sizes_.send > 1) {
            // max_qp_wr counts the smallest requests, and a bind is larger.
            sizes_.send /= 2;
        } else {
            domain.device().refuse_queue("queue pair", sizes_.send + sizes_.receive, errno);
        }
    }
}

int Queues::initialise(rdma_cm_id* id) noexcept {
    return enter(IBV_QPS_INIT, id, nullptr);
}

int Queues::start(rdma_cm_id* id, const rdma_conn_param* accepting) noexcept {
    // INIT comes again, because the peer's access rights are known only now.
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
        if (const int code = enter(state, id, accepting)) {
            return code;
        }
    }
    return 0;
}

int Queues::enter(ibv_qp_state state, rdma_cm_id* id, const rdma_conn_param* accepting) noexcept {
    ibv_qp_attr attributes{};
    attributes.qp_state = state;
    int fields = 0;
    if (rdma_init_qp_attr(id, &attributes, &fields) != 0) {
        return errno;
    }
    if (accepting != nullptr) {
        attributes.max_dest_rd_atomic = accepting->responder_resources;
        attributes.max_rd_atomic = accepting->initiator_depth;
    }
    return ibv_modify_qp(qp_.get(), &attributes, fields);
}

void Queues::stop() noexcept {
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_ERR;
    ibv_modify_qp(qp_.get(), &attributes, IBV_QP_STATE);
}

}  // namespace xprtrdma::xprt::verbs
