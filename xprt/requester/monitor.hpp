#pragma once

#include "base/counters.hpp"
#include "base/immovable.hpp"
#include "base/timer.hpp"

namespace xprtrdma::xprt {

class Transport;

/// Shows a transport to someone outside it, such as another process.
class Monitor : Immovable {
public:
    /// Where the transport is to count: its own counters, and then those of each path.
    virtual std::span<Counters> counters() noexcept = 0;
    /// Calls may have been sent, queued or completed, and `unfinished` are left. Returns when the
    /// transport's timer is to expire for the Monitor's sake, or `never`.
    virtual Time refresh(const Transport& transport, std::size_t unfinished) noexcept = 0;
    /// The timer has expired, or a connection was made or lost. A refresh() follows.
    virtual void note_event(const Transport& transport) noexcept = 0;
    /// The server has been reported as not responding, or has replied again.
    virtual void note_silence(bool silent) noexcept = 0;

protected:
    ~Monitor() = default;
};

}  // namespace xprtrdma::xprt
