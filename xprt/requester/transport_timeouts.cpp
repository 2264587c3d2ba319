// What becomes of calls when time passes.

#include <cerrno>

#include "xprt/requester/transport.hpp"

namespace xprtrdma::xprt {
namespace {

/// How much longer a call that has its reply waits for the device to take back its keys. That takes
/// microseconds, unless the request is stuck behind a Send that the server does not acknowledge.
constexpr Duration unmap_grace = std::chrono::seconds(1);

/// When the transport stops waiting for a call in flight. The grace begins when a call with a reply
/// is first found overdue.
Time wait_ends_at(Call& call, Time now) noexcept {
    if (call.abandoned) {
        return call.reply_deadline;
    }
    const Time due = std::min(call.history.deadline, call.reply_deadline);
    if (now < due || call.state == Call::State::sent) {
        return due;
    }
    call.unmap_deadline = std::min(call.unmap_deadline, now + unmap_grace);
    return call.unmap_deadline;
}

}  // namespace

void Transport::on_timer() noexcept {
    const Time now = timer_.now();
    for (Path& path : paths_.all()) {
        path.last_resort = false;
        if (path.up()) {
            check_calls_in_flight(path, now);
        }
    }
    check_outage(now);
    check_waiting_calls(now);
    end_rest_if_due(now);
    if (now < last_send_ + idle_time) {
        timer_.expire_by(last_send_ + idle_time);
    } else if (calls_.size() == 0) {
        memory_.trim_for_idling();
    } else {
        timer_.expire_by(now + idle_time);
    }
}

/// Drops the path's connection if its calls require that, and sets the timer for them. Only a new
/// connection gets back a call's credit and takes away its keys.
void Transport::check_calls_in_flight(Path& path, Time now) noexcept {
    Call* overdue = nullptr;
    RetryPolicy::Load load;
    path.connection()->each_call([&](Call& call) {
        if (!call.abandoned) {
            ++load.awaited;
            load.all_resendable = load.all_resendable && call.request.resend != Resend::nobody;
        }
        if (const Time end = wait_ends_at(call, now); now < end) {
            timer_.expire_by(end);
        } else if (call.abandoned) {
            ++load.overdue_abandoned;
        } else if (overdue == nullptr) {
            overdue = &call;
        }
    });
    if (overdue != nullptr && overdue->state == Call::State::sent) {
        time_out_sent(path, *overdue);
    } else if (overdue != nullptr) {
        disconnect_by_choice(path, "the device did not take back a call's keys in time");
    } else if (RetryPolicy::should_reclaim_credits(load, calls_.waiting() > 0)) {
        disconnect_by_choice(path, "the server did not answer a cancelled call in time");
    }
}

void Transport::time_out_sent(Path& path, Call& call) noexcept {
    ++counters_.timeouts;
    if (call.history.timeouts < UINT16_MAX) {
        ++call.history.timeouts;
    }
    const char* const remedy = no_answer_remedy(call.history);
    Disconnect cause{Disconnect::Reason::our_choice, {}};
    cause.fault.set(ETIMEDOUT, "the server did not answer call %#x in time%s", call.request.xid,
                    remedy);
    log_.remember(cause.fault);
    report_silence(path, cause.fault.text());
    disconnect(path, cause, &call);
}

void Transport::check_waiting_calls(Time now) noexcept {
    while (Call* const call = calls_.most_urgent_waiting()) {
        if (now < call->history.deadline) {
            return timer_.expire_by(call->history.deadline);
        }
        ++counters_.timeouts;
        if (call->state == Call::State::resting) {
            time_out_waiting(*call, "it waited for its next try");
        } else if (!paths_.any_up()) {
            const Fault& why = paths_.last_to_fail().last_fault();
            time_out_waiting(*call, why ? why.text() : "no connection was up yet");
        } else {
            time_out_waiting(
                *call, memory_wait_.active()
                           ? "it waited for memory; raise maxpinned or the locked-memory limit"
                           : "it waited for a credit");
        }
    }
}

void Transport::time_out_waiting(Call& call, const char* detail) noexcept {
    set_timed_out(call, detail);
    finish_waiting(call);
}

/// Names the path where the call may have run, or else one that it was waiting for.
void Transport::set_timed_out(Call& call, const char* detail) const noexcept {
    const History& history = call.history;
    const auto up = std::ranges::find_if(paths(), &Path::up);
    const Path& path = history.lost && history.last_path < paths().size()
                           ? paths()[history.last_path]
                       : up != paths().end() ? *up
                                             : paths_.last_to_fail();
    call.outcome.fault.set(ETIMEDOUT, "the call to %s timed out and %s: %s%s", path.name(),
                           call.may_have_run() ? "may have run" : "was never sent", detail,
                           no_answer_remedy(history));
}

}  // namespace xprtrdma::xprt
