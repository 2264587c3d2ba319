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
using Held = std::unique_ptr<Object, Destroy>;

/// Throws Failure, with errno's words, unless `good`.
void require(bool good, const char* what);

/// One connection that carries one call at a time, with the fewest verbs that will do: one
/// completion queue, slept on without epoll; Sends inline and mostly unsignalled; receives posted
/// in batches. It has no timers and no recovery. Every failure throws.
class Link {
public:
    static constexpr std::size_t inline_size = 4096;

    struct Reply {
        std::span<const std::uint32_t> words;
        bool invalidated = false;
    };

    Link(const Endpoint& server, bool remote_invalidation);
    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;
    ~Link();

    [[nodiscard]] ibv_pd* pd() const { return id_->pd; }
    /// Where the call is written.
    [[nodiscard]] std::span<std::uint32_t> message() { return buffers_.back(); }

    /// Sends that many bytes of message(), in one post with `bind` if there is one.
    Reply call(std::size_t length, ibv_send_wr* bind);
    void invalidate(std::uint32_t key);

private:
    static constexpr std::uint32_t receives = 16;
    static constexpr std::uint32_t signal_interval = 64;

    void post_receives();
    ibv_wc await(std::uint64_t id);

    std::vector<std::array<std::uint32_t, inline_size / 4>> buffers_{receives + 1};
    Held<rdma_cm_id> id_;
    Held<ibv_mr> region_;
    Held<ibv_comp_channel> channel_;
    Held<ibv_cq> cq_;
    Held<ibv_qp> qp_;
    std::uint32_t most_inline_ = 0;
    std::uint32_t calls_ = 0;
    unsigned events_ = 0;
};

}  // namespace rpcbench::bare
