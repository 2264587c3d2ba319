#pragma once

#include <rdma/rdma_cma.h>

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "bench/nfs/target.hpp"

namespace rpcbench::bare {

struct Destroy {
    void operator()(rdma_cm_id* id) const { rdma_destroy_ep(id); }
    void operator()(ibv_qp* qp) const { ibv_destroy_qp(qp); }
    void operator()(ibv_comp_channel* channel) const { ibv_destroy_comp_channel(channel); }
    void operator()(ibv_cq* cq) const { ibv_destroy_cq(cq); }
    void operator()(ibv_mr* mr) const { ibv_dereg_mr(mr); }
    void operator()(ibv_mw* mw) const { ibv_dealloc_mw(mw); }
};

template <typename Object>
using VerbsPtr = std::unique_ptr<Object, Destroy>;

/// Throws Failure, with the text of errno, unless `good`.
void require(bool good, const char* what);

/// One connection that carries one call at a time, with the fewest verbs that will do: one
/// completion queue, slept on without epoll; Sends inline and mostly unsignalled; receives posted
/// in batches. It has no timers and no recovery. Every failure throws.
class VerbsConnection {
public:
    static constexpr std::size_t inline_size = 4096;

    struct Reply {
        std::span<const std::uint32_t> words;
        bool invalidated = false;
    };

    VerbsConnection(const Endpoint& server, bool remote_invalidation);
    VerbsConnection(const VerbsConnection&) = delete;
    VerbsConnection& operator=(const VerbsConnection&) = delete;
    ~VerbsConnection();

    [[nodiscard]] ibv_pd* pd() const { return id_->pd; }
    /// The buffer in which the caller encodes its call.
    [[nodiscard]] std::span<std::uint32_t> message() { return buffers_.back(); }

    /// Sends `length` bytes of message() and waits for the reply. If `bind` is not null, that work
    /// request is posted together with the Send.
    Reply call(std::size_t length, ibv_send_wr* bind);
    void invalidate(std::uint32_t key);

private:
    static constexpr std::uint32_t receives = 16;
    static constexpr std::uint32_t signal_interval = 64;

    void post_receives();
    ibv_wc await(std::uint64_t id);

    std::vector<std::array<std::uint32_t, inline_size / 4>> buffers_{receives + 1};
    VerbsPtr<rdma_cm_id> id_;
    VerbsPtr<ibv_mr> region_;
    VerbsPtr<ibv_comp_channel> channel_;
    VerbsPtr<ibv_cq> cq_;
    VerbsPtr<ibv_qp> qp_;
    std::uint32_t max_inline_ = 0;
    std::uint32_t calls_ = 0;
    unsigned events_ = 0;
};

}  // namespace rpcbench::bare
