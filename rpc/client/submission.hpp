#pragma once

// Between whole RPC messages and the transport: the program's binding turns a message into a
// request, and an outcome into a reply.

#include <vector>

#include "rpc/binding/binding.hpp"
#include "rpc/options/options.hpp"
#include "xprt/requester/call.hpp"
#include "xprtrdma/xprtrdma.h"

namespace xprtrdma::rpc {

/// A transport's call, with what the application gave for it. Its arrays keep their capacity from
/// one use to the next.
struct Submission : xprt::Call {
    /// Needs the history. Throws Error if the message cannot be sent.
    void prepare(const xprtrdma_call& given, xprt::Resend resend, Bindings& bindings,
                 const Options& options);

    /// Checks the placed result against the reply, or places one that came inline. Sets the
    /// outcome's fault if they disagree. Adds what it copies to `copied`.
    [[nodiscard]] xprtrdma_reply conclude(std::uint64_t& copied) noexcept;

    CallShape shape;
    void (*done)(void* context, const xprtrdma_reply* reply) = nullptr;
    void* context = nullptr;

private:
    void plan_reply(const xprtrdma_call& given, const Options& options);

    std::vector<iovec> message_;
    std::vector<iovec> destination_;
};

}  // namespace xprtrdma::rpc
