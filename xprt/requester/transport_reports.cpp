// What a transport tells others: the upper layer of its connections, the Monitor of its state, and
// the log of a server that stops answering and starts again.

#include "xprt/requester/transport.hpp"

namespace xprtrdma::xprt {

/// The path has just come up, and has carried nothing yet.
void Transport::announce_connection(Path& path) noexcept {
    path.announced = true;
    calls_.date_newcomers(timer_);
    upper_.connection_changed(paths_.index_of(path), true);
    Call* const greeting = calls_.date_newcomers(timer_);
    if (greeting != nullptr && path.up()) {
        calls_.move_to_front(*greeting);
        memory_wait_.restart();
        paths_.favour(path);
        dispatch();
    }
}

/// Runs whenever a path has changed or the timer has expired. The Monitor needs to hear of both.
void Transport::announce_losses() noexcept {
    if (monitor_ != nullptr) {
        monitor_->note_event(*this);
    }
    for (Path& path : paths_.all()) {
        if (!path.up() && std::exchange(path.announced, false)) {
            upper_.connection_changed(paths_.index_of(path), false);
        }
    }
}

void Transport::refresh_monitor() noexcept {
    if (calls_.waiting() > 0) {
        calls_.date_newcomers(timer_);
    }
    timer_.expire_by(monitor_->refresh(*this, calls_.unfinished()));
}

/// A server that cannot be reached is not responding either, once a call has waited `timeo` for it.
void Transport::check_outage(Time now) noexcept {
    if (server_silent_ || calls_.waiting() == 0 || paths_.any_up()) {
        return;
    }
    calls_.date_newcomers(timer_);
    const Time due = std::min(oldest_queued(), now) + common_.settings.timeo;
    if (now < due) {
        return timer_.expire_by(due);
    }
    const Path& path = paths_.last_to_fail();
    report_silence(path, path.last_fault() ? path.last_fault().text() : "no connection is up yet");
}

void Transport::report_silence(const Path& path, const char* why) noexcept {
    if (!std::exchange(server_silent_, true)) {
        log_.say(Level::warning, "server not responding at %s: %s", path.name(), why);
    }
    if (monitor_ != nullptr) {
        monitor_->note_silence(true);
    }
}

void Transport::report_recovery(const Call& answered) noexcept {
    server_silent_ = false;
    if (monitor_ != nullptr) {
        monitor_->note_silence(false);
    }
    log_.say(Level::warning, "server OK at %s", paths_.carrier_of(answered).name());
}

}  // namespace xprtrdma::xprt
