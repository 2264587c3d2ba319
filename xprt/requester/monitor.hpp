#pragma once

#include "base/counters.hpp"
#include "base/immovable.hpp"

namespace xprtrdma::xprt {

class Transport;

/// Shows a transport to someone outside it, such as another process.
class Monitor : Immovable {
public:
    /// Where the transport is to count: its own counters, and then those of each path.
    virtual std::span<Counters> counters() noexcept = 0;
    /// Calls may have been sent, queued or completed, and connections made or lost.
    virtual void refresh(const Transport& transport) noexcept = 0;
    /// The server has been reported as not responding, or has replied again.
    virtual void note_silence(bool silent) noexcept = 0;

protected:
    ~Monitor() = default;
};

}  // namespace xprtrdma::xprt
