// What becomes of a call that cannot be lent memory.

#include "xprt/requester/transport.hpp"

namespace xprtrdma::xprt {

/// The first waiting call could not be sent on `path`. Tries the other devices, and then this path
/// again with every idle buffer freed.
mr::Failure Transport::send_after_failure(Path& path, mr::Failure failure) noexcept {
    if (failure.is_permanent()) {
        return failure;
    }
    const mr::Domain& domain = path.connection()->domain();
    for (Path& other : paths_.all()) {
        Connection* const connection = other.connection();
        const bool worth_trying = other.up() && &other != &path && connection->room() > 0 &&
                                  (&connection->domain() != &domain || !failure.is_shortage());
        if (worth_trying && connection->can_send() && !connection->send()) {
            path.last_resort = true;
            other.last_resort = false;
            return {};
        }
    }
    return failure.is_shortage() && memory_.trim() ? path.connection()->send() : failure;
}

/// Returns whether the first waiting call goes on waiting. If not, it has been failed.
bool Transport::wait_for_memory(const mr::Domain& domain, const mr::Failure& failure) noexcept {
    Call& call = calls_.first_waiting();
    // Another device might have taken a dma-buf, but no other call's memory would help.
    if (!failure.is_permanent() && failure.cause != mr::Failure::Cause::dmabuf_refused) {
        if (!memory_wait_.active()) {
            memory_wait_.begin();
            ++counters_.memory_waits;
            Fault fault;
            domain.explain(failure, fault);
            log_.say(failure.is_exhaustion() ? Level::warning : Level::debug,
                     "calls are waiting: %s", fault.text());
        }
        // A closed connection holds its buffers until Paths::maintain(), and another thread's
        // call until that thread has done with it.
        memory_.clear_waiting();
        if (calls_.in_flight() > 0 || paths_.changed() || memory_.any_bound()) {
            memory_wait_.restart();
            return true;
        }
        // Other transports may have a use for what this call got before it failed.
        memory_.trim();
        if (const Time next_try = memory_wait_.next_try(failure, timer_.now()); next_try != never) {
            timer_.expire_by(next_try);
            return true;
        }
    }
    domain.explain(failure, call.outcome.fault);
    finish_waiting(call);
    return false;
}

}  // namespace xprtrdma::xprt
