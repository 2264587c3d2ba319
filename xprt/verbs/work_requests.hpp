#pragma once

#include <vector>

#include "xprt/queue_pair.hpp"
#include "xprt/verbs/protection_domain.hpp"

namespace xprtrdma::xprt::verbs {

/// Marks the wr_id of a bind or an invalidate, since a failed completion has no valid opcode.
constexpr std::uint64_t window_request = std::uint64_t{1} << 63;

/// Work requests with one SGE each, linked once, so that staging one writes only what differs.
template <typename Request>
class Chain : Immovable {
public:
    explicit Chain(std::uint32_t capacity)
        : slots_(capacity + 1), next_(slots_.data()), spare_(&slots_.back()) {
        for (Slot* slot = next_; slot <= spare_; ++slot) {
            slot->request.next = slot < spare_ ? &slot[1].request : nullptr;
            slot->request.sg_list = &slot->sge;
            slot->request.num_sge = 1;
        }
    }

    Request& add() noexcept {
        if (next_ == spare_) {
            overflowed_ = true;
            return spare_->request;
        }
        return (next_++)->request;
    }

    Request& add(const Local& local) noexcept {
        Request& request = add();
        *request.sg_list = {address_of(local.memory.data()),
                            static_cast<std::uint32_t>(local.memory.size()), local.lkey};
        return request;
    }

    [[nodiscard]] bool empty() const noexcept { return next_ == slots_.data(); }
    [[nodiscard]] bool overflowed() const noexcept { return overflowed_; }
    [[nodiscard]] Request& last() noexcept { return next_[-1].request; }
    void clear() noexcept { next_ = slots_.data(); }

    /// Returns `post(first)`, for which the chain ends at the last request staged, and clears it.
    template <typename Post>
    int submit(Post post) noexcept {
        last().next = nullptr;
        const int code = post(&slots_.front().request);
        last().next = &next_->request;
        clear();
        return code;
    }

private:
    struct Slot {
        Request request;
        ibv_sge sge;
    };

    std::vector<Slot> slots_;
    Slot* next_;
    Slot* spare_;
    bool overflowed_ = false;
};

/// All the scratch that one queue pair needs for posting.
class WorkRequests {
public:
    struct Refusal {
        int code = 0;
        /// What was refused is a bind or an invalidate.
        bool window = false;
    };

    explicit WorkRequests(const QueueSizes& sizes) : receives_(sizes.receive), sends_(sizes.send) {}

    void receive(const Local& buffer) noexcept { receives_.add(buffer); }

    void send(const Send& send) noexcept {
        ibv_send_wr& request =
            transfer(send.invalidate ? IBV_WR_SEND_WITH_INV : IBV_WR_SEND, send.message);
        request.send_flags = send.inline_data ? IBV_SEND_INLINE : 0;
        request.invalidate_rkey = send.invalidate.value_or(0);
    }

    void rdma(ibv_wr_opcode opcode, const Local& local, const Remote& remote) noexcept {
        ibv_send_wr& request = transfer(opcode, local);
        request.wr.rdma.remote_addr = remote.offset;
        request.wr.rdma.rkey = remote.key;
    }

    void bind(const mr::Bind& bind) noexcept {
        // rxe refuses a bind unless the word that holds the key to invalidate is 0.
        ibv_send_wr& request = on_window(IBV_WR_BIND_MW, 0);
        request.bind_mw.mw = static_cast<ibv_mw*>(bind.window.handle);
        request.bind_mw.rkey = bind.window.key;
        request.bind_mw.bind_info = {static_cast<ibv_mr*>(bind.region.handle),
                                     address_of(bind.memory.data()), bind.memory.size(),
                                     access_flags(bind.access)};
    }

    void invalidate(std::uint32_t key) noexcept { on_window(IBV_WR_LOCAL_INV, key); }

    void signal(std::uint64_t id) noexcept {
        ibv_send_wr& request = sends_.last();
        request.wr_id |= id;
        request.send_flags |= IBV_SEND_SIGNALED;
    }

    /// One call into the driver for each queue, unless that refuses a Send with Invalidate. Such
    /// Sends are then posted as plain ones, and the device is told.
    Refusal post(ibv_qp* qp, Device& device) noexcept;

    void discard() noexcept {
        receives_.clear();
        sends_.clear();
    }

private:
    ibv_send_wr& transfer(ibv_wr_opcode opcode, const Local& local) noexcept {
        ibv_send_wr& request = sends_.add(local);
        request.wr_id = 0;
        // Some devices take an SGE of length 0 to mean 2 GiB.
        request.num_sge = local.memory.empty() ? 0 : 1;
        request.opcode = opcode;
        request.send_flags = 0;
        return request;
    }

    ibv_send_wr& on_window(ibv_wr_opcode opcode, std::uint32_t key) noexcept {
        ibv_send_wr& request = sends_.add();
        request.wr_id = window_request;
        request.num_sge = 0;
        request.opcode = opcode;
        request.send_flags = 0;
        request.invalidate_rkey = key;
        return request;
    }

    Chain<ibv_recv_wr> receives_;
    Chain<ibv_send_wr> sends_;
};

}  // namespace xprtrdma::xprt::verbs
