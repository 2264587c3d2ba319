#pragma once

#include "rpc/binding/binding.hpp"
#include "rpc/client/dmabufs.hpp"
#include "xprt/requester/call.hpp"

namespace xprtrdma::rpc {

/// Puts the eligible item of a call's reply, such as a READ's data, where the application expects
/// it: in the destination if the call has one, and otherwise inside the reply. The item may have
/// come in the Write chunk or inside the reply, with any pad from none to three bytes. Afterwards
/// the reply is well-formed XDR.
///
/// Returns the item's position and length if it is in the destination. Sets the call's fault if the
/// item is not all there, or cannot be copied. Adds the payload bytes that it copies to `copied`.
Extent settle_result(const CallShape& shape, xprt::Call& call, const Dmabufs& dmabufs,
                     std::uint64_t& copied) noexcept;

}  // namespace xprtrdma::rpc
