// What becomes of calls when a connection ends, and when time passes.

#include <cerrno>

#include "xprt/requester/transport.hpp"

namespace xprtrdma::xprt {
namespace {

using Verdict = RetryPolicy::Verdict;

void set_timed_out(Call& call, const Path& path, const char* detail) noexcept {
    call.outcome.fault.set(ETIMEDOUT, "the call to %s timed out and %s: %s%s", path.name(),
                           call.may_have_run() ? "may have run" : "was never sent", detail,
                           no_answer_remedy(call.history));
}

}  // namespace

void Transport::on_broken(Path& path) noexcept {
    // The path keeps the closed connection, and so this, until Paths::maintain().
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
    List<Call> lost;
    paths_.disconnect(path, cause, lost);
    // Newest first, so that they wait again in their old order. The oldest gets the blame.
    while (!lost.empty()) {
        Call& call = lost.pop_back();
        retry_or_fail(call, path, lost.empty() && cause.may_blame_a_call(), &call == timed_out);
    }
    memory_wait_.restart();
    if (!processing_) {
        wakeup_.request();
    }
}

void Transport::disconnect_by_choice(const Call& carried, const char* why) noexcept {
    Disconnect cause{Disconnect::Reason::our_choice, {}};
    cause.fault.set(ECONNRESET, "%s", why);
    disconnect(paths_.carrier_of(carried), cause);
}

/// For a call that `path` was carrying when its connection ended.
void Transport::retry_or_fail(Call& call, const Path& path, bool blamed, bool timed_out) noexcept {
    if (state() == State::closed) {
        return calls_.put_back(call);
    }
    if (call.abandoned) {
        return calls_.finish(call);
    }
    History& history = call.history;
    history.lost = true;
    if (blamed) {
        ++history.blamed_breaks;
    }
    Fault& fault = call.outcome.fault;
    const char* const why = path.last_fault().text();
    switch (RetryPolicy::after_disconnect(call.request.resend, history, timed_out, timer_.now())) {
    case Verdict::resend:
        return calls_.put_back(call);
    case Verdict::hand_back:
        call.outcome.kind = Outcome::Kind::handed_back;
        fault.set(ECONNRESET,
                  "the connection ended before the reply came, so the call may have run: %s", why);
        break;
    case Verdict::not_resendable:
        fault.set(ECONNRESET,
                  "the connection ended before the reply came, so the call may have run, and it is "
                  "not one to resend (see the resend option): %s",
                  why);
        break;
    case Verdict::time_out:
        counters_.timeouts += timed_out ? 0 : 1;
        set_timed_out(call, path, "the server did not answer");
        break;
    case Verdict::give_up:
        fault.set(ECONNABORTED,
                  "the call broke %u connections in a row, and may have run; see the server's log. "
                  "The last ended with: %s%s",
                  history.blamed_breaks, why, no_answer_remedy(history));
        break;
    }
    calls_.finish(call);
}

/// For a call that is done because the server refused its segments. Returns whether it is waiting
/// again; if not, it is to be completed.
bool Transport::retry_with_single_segments(Call& call) noexcept {
    const Verdict verdict = RetryPolicy::after_refused_segments(call.request.resend);
    call.outcome.kind = Outcome::Kind::failed;
    if (state() == State::closed || verdict == Verdict::not_resendable) {
        return false;
    }
    log_.say(Level::info, "call %#x drew ERR_CHUNK; trying one segment in each chunk",
             call.request.xid);
    call.history.lost = true;
    if (verdict == Verdict::hand_back) {
        call.outcome.kind = Outcome::Kind::handed_back;
        call.outcome.fault.set(ECONNRESET, "the server refused a chunk of several segments");
        return false;
    }
    call.connection->release(call);
    call.outcome.fault.clear();
    calls_.put_back_done(call);
    timer_.expire_by(call.history.deadline);
    return true;
}

void Transport::on_timer() noexcept {
    const Time now = timer_.now();
    calls_.each([&](Call& call) { check_deadlines(call, now); });
    for (Path& path : paths_.all()) {
        path.last_resort = false;
    }
    if (now < last_send_ + idle_time) {
        timer_.expire_by(last_send_ + idle_time);
    } else if (calls_.size() == 0) {
        memory_.trim_for_idling();
    } else {
        timer_.expire_by(now + idle_time);
    }
}

/// Ends the call's try, or the whole call, if its time is up. Otherwise sets the timer for it.
void Transport::check_deadlines(Call& call, Time now) noexcept {
    const Time deadline = call.history.deadline;
    const bool in_flight = call.state != Call::State::queued && call.state != Call::State::done;
    if (in_flight && now < std::min(deadline, call.reply_deadline)) {
        return timer_.expire_by(std::min(deadline, call.reply_deadline));
    }
    if (in_flight) {
        ++counters_.timeouts;
        ++call.history.timeouts;
        const char* const remedy = no_answer_remedy(call.history);
        log_.say(Level::warning, "server not responding to call %#x%s", call.request.xid, remedy);
        // Only a new connection gets back its credit and takes away its keys.
        Disconnect cause{Disconnect::Reason::our_choice, {}};
        cause.fault.set(ETIMEDOUT, "the server did not answer call %#x in time%s", call.request.xid,
                        remedy);
        log_.remember(cause.fault);
        disconnect(paths_.carrier_of(call), cause, &call);
    }
    if (call.state != Call::State::queued) {
        return;
    }
    if (now < deadline) {
        return timer_.expire_by(deadline);
    }
    ++counters_.timeouts;
    if (!paths_.any_up()) {
        const Fault& why = paths_.latest_fault();
        time_out_waiting(call, why ? why.text() : "no connection was up yet");
    } else {
        time_out_waiting(call, memory_wait_.active()
                                   ? "it waited for memory; raise ulimit -l or maxpinned"
                                   : "it waited for a credit");
    }
}

void Transport::time_out_waiting(Call& call, const char* detail) noexcept {
    set_timed_out(call, paths().front(), detail);
    finish_waiting(call);
}

}  // namespace xprtrdma::xprt
