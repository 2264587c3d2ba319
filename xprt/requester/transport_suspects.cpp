// Calls that keep losing their connections, as large ones do where a switch drops large frames.
//
// Such a call is a suspect. It is never given up, but if it were resent first each time, no other
// call would get through. So it rests after each break, while the others pass it. Suspects take
// their turns one at a time. A break makes the next rest longer, and a reply ends it at once.

#include "xprt/requester/transport.hpp"

namespace xprtrdma::xprt {
namespace {

constexpr Duration warning_interval = std::chrono::minutes(1);
/// If no suspect has been tried for this long, the count of breaks starts again.
constexpr Duration breaks_remembered = std::chrono::minutes(5);

}  // namespace

/// Whether a break is counted against a call that it left unanswered. Some call is always the
/// oldest on a broken connection, so that counts only if the call has lost a connection before. A
/// slow call that is blamed for the breaks of another loses little: when it is tried, nothing is
/// sent behind it, so it can finish.
bool Transport::is_to_blame(const Call& call, bool oldest) noexcept {
    return call.history.suspect || (oldest && call.history.lost);
}

/// The call has just begun to rest. `answered` is whether its connection had had any reply.
void Transport::rest_after_break(Call& call, const Path& path, bool answered) noexcept {
    call.history.suspect = true;
    const Time now = timer_.now();
    suspect_breaks_ = now > rest_ends_ + breaks_remembered ? 1 : suspect_breaks_ + 1;
    end_rest_at(now + RetryPolicy::rest(suspect_breaks_, answered || calls_.waiting() > 0));
    timer_.expire_by(call.history.deadline);

    if (suspect_breaks_ > 1 && now >= next_suspect_warning_) {
        next_suspect_warning_ = now + warning_interval;
        log_.say(Level::warning,
                 "call %#x to %s keeps losing its connection, and is still being tried; if small "
                 "calls work, the likely cause is a switch with a smaller MTU than both ends, so "
                 "give them all the same; otherwise see the server's log",
                 call.request.xid, path.name());
    }
}

void Transport::end_rest_at(Time when) noexcept {
    rest_ends_ = when;
    if (calls_.resting() > 0) {
        timer_.expire_by(when);
    }
}

void Transport::end_rest_if_due(Time now) noexcept {
    if (calls_.resting() > 0 && now >= rest_ends_) {
        Call& call = calls_.first_resting();
        // It is handed back only now, so that RPCSEC_GSS's new sequence number is still recent when
        // it is sent.
        if (call.request.resend == Resend::upper) {
            set_handed_back(call, paths()[call.history.last_path]);
            finish_waiting(call);
        } else {
            calls_.date_newcomers(timer_);
            calls_.end_rest();
        }
        // The next suspect waits this long only if this try ends in neither a reply nor a break.
        // Either of those sets a new time.
        rest_ends_ = now + RetryPolicy::longest_rest;
    }
    end_rest_at(rest_ends_);
}

}  // namespace xprtrdma::xprt
