// What becomes of calls when a connection ends, or the server refuses their chunks.

#include <cerrno>

#include "xprt/requester/transport.hpp"

namespace xprtrdma::xprt {

void Transport::on_broken(Path& path) noexcept {
    // The path keeps the closed connection until Paths::maintain(), so this reference stays valid.
    const Disconnect& cause = path.connection()->cause();
    disconnect(path, cause);
    // The old device's memory cannot be freed until every connection has left it.
    if (cause.reason == Disconnect::Reason::credentials_changed) {
        for (Path& other : paths_.all()) {
            if (other.up() && other.connection()->domain().protection_domain().lost()) {
                disconnect(other, cause);
            }
        }
    }
}

/// Ends a path's connection, and decides the fate of its calls. It completes none of them.
void Transport::disconnect(Path& path, const Disconnect& cause, const Call* timed_out) noexcept {
    const bool answered = path.connection()->answered();
    // Waiting calls must not keep a device that is being removed.
    memory_.clear_waiting();
    List<Call> lost;
    paths_.disconnect(path, cause, lost);
    // Newest first, so that they wait again in their old order.
    while (!lost.empty()) {
        Call& call = lost.pop_back();
        const bool blamed = cause.may_blame_a_call() && is_to_blame(call, lost.empty());
        retry_or_fail(call, path, &call == timed_out, blamed);
        if (call.state == Call::State::resting) {
            rest_after_break(call, path, answered);
        }
    }
    memory_wait_.restart();
    if (!processing_) {
        wakeup_.request();
    }
}

void Transport::disconnect_by_choice(Path& path, const char* why) noexcept {
    Disconnect cause{Disconnect::Reason::our_choice, {}};
    cause.fault.set(ECONNRESET, "%s", why);
    disconnect(path, cause);
}

/// For a call that `path` was carrying when its connection ended.
void Transport::retry_or_fail(Call& call, const Path& path, bool timed_out, bool blamed) noexcept {
    using Verdict = RetryPolicy::Verdict;
    if (call.abandoned) {
        return calls_.finish(call);
    }
    if (state() == State::closed) {
        return calls_.put_back(call);
    }
    note_lost(call, path);
    const Verdict verdict =
        RetryPolicy::after_disconnect(call.request.resend, call.history, timed_out, timer_.now());
    if (blamed && (verdict == Verdict::resend || verdict == Verdict::hand_back)) {
        return calls_.rest(call);
    }
    switch (verdict) {
    case Verdict::resend:
        return calls_.put_back(call);
    case Verdict::hand_back:
        set_handed_back(call, path);
        break;
    case Verdict::not_resendable:
        call.outcome.fault.set(
            ECONNRESET,
            "the connection ended before the reply came, so the call may have run, and it is "
            "not one to resend (see the resend option): %s",
            path.last_fault().text());
        break;
    case Verdict::time_out:
        counters_.timeouts += timed_out ? 0 : 1;
        set_timed_out(call, "the server did not answer");
        break;
    }
    calls_.finish(call);
}

void Transport::set_handed_back(Call& call, const Path& path) noexcept {
    call.outcome.kind = Outcome::Kind::handed_back;
    call.outcome.fault.set(
        ECONNRESET, "the connection ended before the reply came, so the call may have run: %s",
        path.last_fault().text());
}

/// For a call that is done because the server refused its segments. Returns whether it is waiting
/// again; if not, it is to be completed.
bool Transport::retry_with_other_segments(Call& call) noexcept {
    const RetryPolicy::Verdict verdict = RetryPolicy::after_refused_segments(call.request.resend);
    const bool single = call.history.segments == SegmentLimit::single;
    call.outcome.kind = Outcome::Kind::failed;
    if (state() == State::closed || verdict == RetryPolicy::Verdict::not_resendable) {
        // Its reply may have been too long for one segment. If the application makes the call
        // again, that must not fail in the same way.
        common_.single_segments = common_.single_segments && single;
        return false;
    }
    log_.say(Level::info, "call %#x drew ERR_CHUNK; trying %s", call.request.xid,
             single ? "one segment in each chunk" : "a Reply chunk of several segments");
    note_lost(call, paths_.carrier_of(call));
    if (verdict == RetryPolicy::Verdict::hand_back) {
        call.outcome.kind = Outcome::Kind::handed_back;
        call.outcome.fault.set(ECONNRESET, "the server refused a chunk of %s",
                               single ? "several segments" : "one segment");
        return false;
    }
    call.connection->release(call);
    call.outcome.fault.clear();
    calls_.put_back_done(call);
    timer_.expire_by(call.history.deadline);
    return true;
}

void Transport::note_lost(Call& call, const Path& path) const noexcept {
    call.history.lost = true;
    call.history.waiting_since = call.started();
    call.history.last_path = static_cast<std::uint16_t>(paths_.index_of(path));
}

}  // namespace xprtrdma::xprt
