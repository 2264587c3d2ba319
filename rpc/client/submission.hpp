#pragma once

// Between whole RPC messages and the transport: the program's binding turns a message into a
// request, and an outcome into a reply.

#include <vector>

#include "rpc/binding/binding.hpp"
#include "rpc/client/dmabufs.hpp"
#include "rpc/options/options.hpp"
#include "xprt/requester/call.hpp"
#include "xprtrdma/xprtrdma.h"

namespace xprtrdma::rpc {

/// A transport's call, with what the application gave for it. Its arrays keep their capacity from
/// one use to the next.
struct Submission : xprt::Call, Stacked {
    /// Needs the history. Throws Error if the message cannot be sent.
    void prepare(const xprtrdma_call& given, xprt::Resend resend, Bindings& bindings,
                 const Options& options);
    /// The same, for a client that may have registered a dma-buf.
    XPRTRDMA_SLOW_PATH void prepare_with_dmabufs(const xprtrdma_call& given, xprt::Resend resend,
                                                 Bindings& bindings, const Options& options,
                                                 Dmabufs dmabufs);

    /// Checks the placed result against the reply, or places one that came inline. Sets the
    /// outcome's fault if they disagree. Adds what it copies to `copied`.
    [[nodiscard]] xprtrdma_reply conclude(std::uint64_t& copied) noexcept;

    CallShape shape;
    void (*done)(void* context, const xprtrdma_reply* reply) = nullptr;
    void* context = nullptr;

private:
    void plan_reply(const xprtrdma_call& given, const Options& options);
    bool destination_in_dmabuf(const xprtrdma_call& given, Dmabufs dmabufs);

    std::vector<iovec> message_;
    std::vector<iovec> destination_;
};

using mr::LockedMemory;
using mr::Staging;
using xprt::History;
using xprt::Resend;

/// What a front end may know of a call that it has submitted; false if there is none. It is valid
/// until the call's `done` function returns.
class PendingCall {
public:
    PendingCall() = default;
    explicit PendingCall(const Submission& submission) noexcept : submission_(&submission) {}

    explicit operator bool() const noexcept { return submission_ != nullptr; }
    [[nodiscard]] const CallShape& shape() const noexcept { return submission_->shape; }
    /// Whether it is waiting for a credit, a connection or memory.
    [[nodiscard]] bool queued() const noexcept {
        return submission_->state == xprt::Call::State::queued;
    }
    [[nodiscard]] bool sent() const noexcept { return submission_->outcome.sent; }
    /// In `done`: whether only this try has ended, and the next may be submitted with history().
    [[nodiscard]] bool handed_back() const noexcept { return submission_->handed_back(); }
    /// In `done`: whether these bytes lie in the pool buffer of its Write chunk or Reply chunk.
    [[nodiscard]] bool in_chunk_buffer(Bytes bytes) const noexcept {
        return overlap(bytes, submission_->write_chunk.buffer()) ||
               overlap(bytes, submission_->reply_chunk.buffer());
    }
    [[nodiscard]] const History& history() const noexcept { return submission_->history; }

private:
    const Submission* submission_ = nullptr;
};

}  // namespace xprtrdma::rpc
