#pragma once

// Between whole RPC messages and the transport: the program's binding turns a message into a
// request, and an outcome into a reply.

#include <vector>

#include "rpc/binding/binding.hpp"
#include "rpc/client/dmabufs.hpp"
#include "rpc/client/leader_follower.hpp"
#include "rpc/client/payload_limit.hpp"
#include "xprt/requester/call.hpp"
#include "xprtrdma/xprtrdma.h"

namespace xprtrdma::rpc {

/// A transport's call, with what the application gave for it. Its arrays keep their capacity from
/// one use to the next.
struct Submission : xprt::Call, Stacked {
    /// Needs the history. Throws Error if the message cannot be sent.
    void prepare(const xprtrdma_call& given, xprt::Resend resend, Bindings& bindings,
                 const Options& options, const PayloadLimit& limit);
    /// The same, for a client that may have registered a dma-buf.
    XPRTRDMA_SLOW_PATH void prepare_with_dmabufs(const xprtrdma_call& given, xprt::Resend resend,
                                                 Bindings& bindings, const Options& options,
                                                 const PayloadLimit& limit, Dmabufs dmabufs);

    /// Checks the placed result against the reply, or places one that came inline. Sets the
    /// outcome's fault if they disagree. Adds what it copies to `copied`.
    [[nodiscard]] xprtrdma_reply conclude(std::uint64_t& copied) noexcept;

    CallShape shape;
    void (*done)(void* context, const xprtrdma_reply* reply) = nullptr;
    void* context = nullptr;
    /// The thread of a staged call.
    LeaderFollower::Waiter* waiter = nullptr;

private:
    void plan_reply(const xprtrdma_call& given, const Options& options, std::size_t max_payload);
    bool destination_in_dmabuf(const xprtrdma_call& given, Dmabufs dmabufs);

    std::vector<iovec> message_;
    std::vector<iovec> destination_;
    /// Needed only if the destination is in a dma-buf.
    Dmabufs dmabufs_;
};

using mr::LockedMemory;
using xprt::History;
using xprt::Resend;

/// What a front end may know of a call that it has submitted; false if there is none. It is valid
/// until the call's `done` function returns or, if it is staged and succeeds, until it is released.
class PendingCall {
public:
    PendingCall() = default;
    explicit PendingCall(Submission& submission) noexcept : submission_(&submission) {}

    explicit operator bool() const noexcept { return submission_ != nullptr; }
    [[nodiscard]] const CallShape& shape() const noexcept { return submission_->shape; }
    /// Whether it is waiting for a credit, a connection or memory.
    [[nodiscard]] bool queued() const noexcept {
        return submission_->state == xprt::Call::State::queued;
    }
    [[nodiscard]] bool sent() const noexcept { return submission_->outcome.sent; }
    /// In `done`: whether only this try has ended, and the next may be submitted with history().
    [[nodiscard]] bool handed_back() const noexcept { return submission_->handed_back(); }
    /// Whether its own thread has to call Client::finish() now.
    [[nodiscard]] bool awaits_thread() const noexcept { return submission_->awaits_thread(); }
    [[nodiscard]] const History& history() const noexcept { return submission_->history; }

private:
    friend class Client;
    Submission* submission_ = nullptr;
};

}  // namespace xprtrdma::rpc
