// Telling a call that breaks connections from a server that drops them whatever they carry.

#include "xprt/requester/transport.hpp"

namespace xprtrdma::xprt {

/// The first waiting call is a suspect, and `connection` can send. A break will be counted against
/// that call only if the connection has answered another, so a new connection gets the ping first.
/// Returns whether the ping was sent. It has then taken the connection's only credit.
bool Transport::ping_before_suspect(Connection& connection) noexcept {
    if (connection.answered() || ping_state_ == PingState::in_use) {
        return false;
    }
    // The ping may be all that this server dislikes, so the suspect has every other turn.
    if (std::exchange(ping_state_, PingState::idle) == PingState::unanswered) {
        return false;
    }
    const Call& suspect = calls_.first_waiting();
    // As far as can be from the XIDs that the upper layer is using.
    std::uint32_t xid = suspect.request.xid + (1U << 31);
    while (calls_.find(xid) != nullptr) {
        ++xid;
    }
    ping_.prepare(suspect, xid);
    calls_.add_first(ping_);
    if (connection.send()) {
        calls_.finish_waiting(ping_);
        calls_.remove_done(ping_);
        return false;
    }
    ++counters_.pings;
    ping_state_ = PingState::in_use;
    ping_.reply_deadline = never;
    abandon(ping_);
    return true;
}

}  // namespace xprtrdma::xprt
