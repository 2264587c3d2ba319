#pragma once

// Attempts to connect over iWARP that were given up before the driver had given up too.
//
// The kernel cannot cancel such an attempt. Destroying its id would block the thread until the
// driver's own timeout. So the process keeps it, even after its transport has been closed, until a
// later attempt finds that it has ended.

#include "xprt/verbs/cm_id.hpp"
#include "xprt/verbs/queues.hpp"

namespace xprtrdma::xprt::verbs {

/// Its queue pair has been stopped, and so touches no memory.
struct AbandonedAttempt {
    std::shared_ptr<ProtectionDomain> domain;
    std::unique_ptr<Queues> queues;
    std::unique_ptr<CmId> id;
};

/// Takes it out of its Poller, and keeps it.
void abandon(AbandonedAttempt attempt) noexcept;
/// Destroys those that have ended.
void reap_abandoned_attempts() noexcept;

}  // namespace xprtrdma::xprt::verbs
