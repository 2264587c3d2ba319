#pragma once

#include <fcntl.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <memory>

#include "base/fork.hpp"

namespace xprtrdma::xprt::verbs {

// libibverbs and librdmacm each have a lock for their list of devices, which a child would find
// held for ever if another thread had it at the fork. So calls that take one are made under a
// ForkLock.

struct Release {
    void operator()(ibv_device** list) const noexcept { ibv_free_device_list(list); }
    void operator()(ibv_context* context) const noexcept { ibv_close_device(context); }
    void operator()(ibv_pd* pd) const noexcept { ibv_dealloc_pd(pd); }
    void operator()(ibv_mr* mr) const noexcept { ibv_dereg_mr(mr); }
    void operator()(ibv_mw* mw) const noexcept { ibv_dealloc_mw(mw); }
    void operator()(ibv_comp_channel* channel) const noexcept { ibv_destroy_comp_channel(channel); }
    void operator()(ibv_cq* cq) const noexcept { ibv_destroy_cq(cq); }
    void operator()(ibv_qp* qp) const noexcept { ibv_destroy_qp(qp); }
    void operator()(rdma_event_channel* channel) const noexcept {
        rdma_destroy_event_channel(channel);
    }
    void operator()(rdma_cm_id* id) const noexcept {
        const ForkLock lock;
        rdma_destroy_id(id);
    }
    void operator()(rdma_cm_event* event) const noexcept { rdma_ack_cm_event(event); }
};

/// Owns an object of libibverbs or librdmacm.
template <typename T>
using Owned = std::unique_ptr<T, Release>;

/// Null on failure, with errno set.
inline Owned<ibv_device*> list_verbs_devices(int* count = nullptr) noexcept {
    const ForkLock lock;
    return Owned<ibv_device*>(ibv_get_device_list(count));
}

/// Returns `fd`, which is open, so this cannot fail.
inline int made_nonblocking(int fd) noexcept {
    fcntl(fd, F_SETFL, O_NONBLOCK);
    return fd;
}

}  // namespace xprtrdma::xprt::verbs
