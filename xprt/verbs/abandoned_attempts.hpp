#pragma once

#include <list>

#include "xprt/verbs/cm_id.hpp"
#include "xprt/verbs/queues.hpp"

namespace xprtrdma::xprt::verbs {

/// Attempts to connect over iWARP that were given up before the driver had given up too.
///
/// The kernel cannot cancel such an attempt. Destroying its id would block the thread, and with it
/// the calls on every other path, until the driver's own timeout. So it is kept until it has ended.
class AbandonedAttempts {
public:
    /// Its queue pair has been stopped, and so touches no memory.
    struct Attempt {
        std::shared_ptr<ProtectionDomain> domain;
        std::unique_ptr<Queues> queues;
        std::unique_ptr<CmId> id;
    };

    void keep(Attempt attempt) noexcept {
        try {
            attempts_.push_back(std::move(attempt));
        } catch (const std::bad_alloc&) {
            // It is destroyed now, which is only slow.
        }
    }
    /// Destroys those that have ended, which any event shows.
    void reap() noexcept {
        attempts_.remove_if([](const Attempt& attempt) {
            return attempt.id->next_event() != nullptr || attempt.id->refused();
        });
    }

private:
    std::list<Attempt> attempts_;
};

}  // namespace xprtrdma::xprt::verbs
