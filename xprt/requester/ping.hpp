#pragma once

#include <array>

#include "base/rpc_message.hpp"
#include "xprt/requester/call.hpp"

namespace xprtrdma::xprt {

/// The one call that a transport makes for itself: procedure 0, which does nothing in any program
/// (RFC 5531 §12.1). Any reply, even a refusal, shows that a connection works.
class Ping : public Call {
public:
    /// Addresses it to the program and version of `other`.
    void prepare(const Call& other, std::uint32_t xid) noexcept {
        // The words from the procedure on stay 0, which is also AUTH_NONE.
        static_assert(rpc_message::auth_none == 0);
        const Scatter& start = other.request.message;
        start.slice(0, std::min(start.length(), procedure_offset)).copy_to(message_.data());
        store32(message_.data(), xid);
        request = {};
        request.xid = xid;
        request.message = Scatter({&part_, 1});
        outcome.fault.clear();
        outcome.sent = abandoned = false;
    }

private:
    static constexpr std::size_t procedure_offset = 20;

    std::array<std::byte, 40> message_{};
    iovec part_{message_.data(), message_.size()};
};

}  // namespace xprtrdma::xprt
