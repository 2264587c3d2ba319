// The flow of calls: from submit to the queue, to a connection, and back to the upper layer.

#include "xprt/requester/transport.hpp"

#include <cerrno>

#include "base/probe.hpp"

namespace xprtrdma::xprt {
namespace {

/// One process() goes round at most this often, so that it returns even if callbacks keep it busy.
constexpr int max_rounds = 4;

void set_cancelled(Call& call, const char* why) noexcept {
    call.outcome.fault.set(ECANCELED, "%s", why);
    call.outcome.kind = Outcome::Kind::cancelled;
}

}  // namespace

Transport::Transport(const Settings& settings, const RoutePlan& routes,
                     std::shared_ptr<mr::ServerMemory> memory, const Environment& environment,
                     State initial)
    : timer_(environment.timer),
      wakeup_(environment.wakeup),
      upper_(environment.upper),
      monitor_(environment.monitor),
      common_{settings},
      policy_(settings),
      log_(settings.log),
      room_for_counters_(monitor_ != nullptr ? 0 : 1 + routes.size()),
      counters_(monitor_ != nullptr ? monitor_->counters().front() : room_for_counters_.front()),
      memory_(std::move(memory), log_),
      paths_(routes, initial, environment.provider, timer_, {&counters_ + 1, routes.size()},
             {common_, calls_, memory_, log_}) {
    wakeup_.request();
}

int Transport::submit(Call& call, bool more) noexcept {
    if (state() == State::closed || calls_.find(call.request.xid) != nullptr ||
        calls_.size() >= common_.settings.max_queue) {
        if (const int refusal = make_way_for(call)) {
            call.holds.release();
            // Earlier calls may have been held back for this one.
            flush();
            return refusal;
        }
    }
    if (memory_.registry().hold(call.request.message, call.request.destination, call.holds)) {
        flush();
        return ENOMEM;
    }
    XPRTRDMA_PROBE(submit, call.request.xid, call.request.message.length());

    call.outcome.fault.clear();
    call.outcome.kind = Outcome::Kind::failed;
    call.outcome.sent = call.abandoned = false;
    call.outcome.placed = call.to_copy = 0;
    Time& deadline = call.history.deadline;
    deadline = std::min(deadline, policy_.soft_deadline(timer_));
    timer_.expire_by(deadline);
    calls_.add(call);
    memory_.set_busy();
    // A call that the upper layer resends must not be sent before the timer finds it overdue.
    if (call.history.lost && timer_.now() >= deadline) {
        time_out_waiting(call, "the server did not answer, and no time is left to ask again");
    }
    unposted_ = true;
    if (!more) {
        flush();
    }
    return 0;
}

/// Returns the errno with which submit() refuses the call, or 0 if it can be taken after all.
int Transport::make_way_for(const Call& call) noexcept {
    if (state() == State::closed) {
        return ESHUTDOWN;
    }
    const Call* const twin = calls_.find(call.request.xid);
    if (twin != nullptr && !twin->abandoned) {
        return EEXIST;
    }
    if (calls_.unfinished() >= common_.settings.max_queue) {
        ++counters_.full_queues;
        return EAGAIN;
    }
    if (twin != nullptr) {
        // The reply to the cancelled call could not be told from the reply to this one.
        disconnect_by_choice(paths_.carrier_of(*twin),
                             "the XID of a cancelled call was used again");
    }
    return 0;
}

std::size_t Transport::process(bool spinning) noexcept {
    processing_ = true;
    // A spinning owner goes to sleep afterwards, and must then find the request still there.
    if (!spinning) {
        wakeup_.clear();
    }
    bool timer_expired = timer_.expired();
    std::size_t completed = 0;
    for (int round = 1;; ++round) {
        // Replies come before timeouts, so that a call whose reply is here does not time out.
        process_connections(spinning);
        if (timer_expired) {
            on_timer();
        }
        completed += complete_done();
        if (std::exchange(timer_expired, false) || paths_.changed()) {
            paths_.maintain();
            announce_losses();
        }
        if (!post()) {
            break;
        }
        if (round == max_rounds) {
            wakeup_.request();
            break;
        }
    }
    end_round();
    processing_ = false;
    return completed;
}

void Transport::end_round() noexcept {
    memory_.end_round(calls_.in_flight() > 0 || memory_.any_bound(), calls_.size() == 0);
}

void Transport::process_connections(bool spinning) noexcept {
    for (Path& path : paths_.all()) {
        Connection* const connection = path.connection();
        if (connection == nullptr) {
            continue;
        }
        connection->process(spinning);
        if (connection->state() == Connection::State::broken) {
            on_broken(path);
        } else if (!path.up() && connection->state() == Connection::State::ready) {
            paths_.note_ready(path);
            announce_connection(path);
        }
        if (common_.callback_credits > 0) {
            connection->answer_callbacks(upper_);
        }
    }
}

/// Sends what can be sent. Returns whether there is work that no descriptor will announce.
XPRTRDMA_SIDE_PATH bool Transport::post() noexcept {
    unposted_ = false;
    if (calls_.waiting() > 0) {
        dispatch();
    }
    bool more = calls_.done() > 0 || paths_.changed();
    for (Path& path : paths_.all()) {
        if (Connection* const connection = path.connection()) {
            connection->flush();
            more = more || connection->pending();
        }
    }
    if (monitor_ != nullptr) {
        refresh_monitor();
    }
    return more;
}

/// Gives waiting calls to connections, in order, until one has to go on waiting.
void Transport::dispatch() noexcept {
    Time now = never;
    while (calls_.waiting() > 0) {
        Call& call = calls_.first_waiting();
        Path* const path = paths_.choose(call.request.affinity);
        if (path == nullptr) {
            return paths_.hurry();
        }
        Connection& connection = *path->connection();
        if (!connection.can_send()) {
            return;
        }
        mr::Failure failure = connection.send();
        if (failure) {
            failure = send_after_failure(*path, failure);
        }
        if (failure) {
            if (wait_for_memory(connection.domain(), failure)) {
                return;
            }
            continue;
        }
        memory_wait_.end();
        if (now == never) {
            last_send_ = now = timer_.now();
        }
        call.sent_at = now;
        call.reply_deadline =
            call.request.times_out_at_timeo ? now + policy_.reply_timeout(call.history) : never;
        call.unmap_deadline = never;
        timer_.expire_by(std::min(call.reply_deadline, now + idle_time));
    }
}

std::size_t Transport::complete_done() noexcept {
    std::size_t completed = 0;
    while (calls_.done() > 0) {
        completed += complete_first_done() ? 1U : 0U;
    }
    return completed;
}

/// Returns whether the upper layer has heard of it.
bool Transport::complete_first_done() noexcept {
    Call& call = calls_.first_done();
    if (call.abandoned) {
        discard(call);
        return false;
    }
    if (call.outcome.kind == Outcome::Kind::segments_refused && retry_with_other_segments(call)) {
        return false;
    }
    call.request.staged && !call.outcome.fault ? detach(call) : complete(call);
    return true;
}

void Transport::complete(Call& call) noexcept {
    calls_.remove_done(call);
    if (!call.outcome.fault) {
        call.read_reply(reply_copy_);
    }
    upper_.complete(call);
    // The reply lies in the connection's buffers until here.
    if (call.connection != nullptr) {
        note_answer(call);
        call.connection->release(call);
    }
    upper_.recycle(call);
}

void Transport::note_answer(const Call& call) noexcept {
    if (server_silent_) {
        report_recovery(call);
    }
    if (call.history.suspect) {
        suspect_breaks_ = 0;
        end_rest_at(timer_.now());
    }
}

/// Frees an abandoned call that is done. The upper layer was told when it was cancelled.
void Transport::discard(Call& call) noexcept {
    calls_.remove_done(call);
    if (call.connection != nullptr) {
        if (server_silent_) {
            report_recovery(call);
        }
        call.connection->release(call);
    }
    upper_.recycle(call);
}

void Transport::finish_waiting(Call& call) noexcept {
    if (call.state == Call::State::queued && &call == &calls_.first_waiting()) {
        memory_wait_.end();
    }
    unstage(call);
    calls_.finish_waiting(call);
}

void Transport::report_failure(const Call& call) noexcept {
    if (call.outcome.kind == Outcome::Kind::cancelled) {
        ++counters_.cancels;
    } else if (call.outcome.kind == Outcome::Kind::failed) {
        ++counters_.failed_calls;
        log_.remember(call.outcome.fault);
        log_.say(Level::error, "%s", call.outcome.fault.text());
    }
}

bool Transport::cancel(std::uint32_t xid) noexcept {
    Call* const call = calls_.find(xid);
    if (call == nullptr || call->abandoned) {
        return false;
    }
    if (call->lends_in_place()) {
        disconnect_by_choice(paths_.carrier_of(*call), "it was dropped to cancel a call");
    }
    set_cancelled(*call, "the call was cancelled");
    unstage(*call);
    if (call->state == Call::State::queued || call->state == Call::State::resting) {
        finish_waiting(*call);
    }
    if (call->state == Call::State::done) {
        complete(*call);
    } else {
        // The server has only pool memory, so the caller need not wait, nor the connection end.
        abandon(*call);
        upper_.complete(*call);
    }
    if (!processing_) {
        // Other calls may have been waiting behind it, or a sleeping thread for it.
        wakeup_.request();
    }
    if (monitor_ != nullptr) {
        refresh_monitor();
    }
    return true;
}

/// The call's own deadline no longer matters, but its credit must come back some time.
void Transport::abandon(Call& call) noexcept {
    calls_.abandon(call);
    if (call.reply_deadline == never) {
        call.reply_deadline = timer_.now() + common_.settings.timeo;
        timer_.expire_by(call.reply_deadline);
    }
}

void Transport::close() noexcept {
    paths_.close();
    Disconnect cause{Disconnect::Reason::our_choice, {}};
    cause.fault.set(ECANCELED, "the transport was closed");
    for (Path& path : paths_.all()) {
        if (path.connection() != nullptr) {
            disconnect(path, cause);
        }
    }
    while (queued() > 0) {
        Call& call = calls_.resting() > 0 ? calls_.first_resting() : calls_.first_waiting();
        set_cancelled(call, cause.fault.text());
        finish_waiting(call);
    }
    while (calls_.done() > 0) {
        // No thread could read a staged call's reply once its memory is gone.
        if (Call& call = calls_.first_done(); call.request.staged && !call.outcome.fault) {
            set_cancelled(call, cause.fault.text());
            unstage(call);
        }
        complete_first_done();
    }
    paths_.maintain();
    memory_.release_all();
}

void Transport::accept_callbacks() noexcept {
    common_.callback_credits = common_.settings.callback_slots;
    unposted_ = true;
    flush();
}

Counters Transport::counters() const noexcept {
    Counters total = counters_;
    memory_.write_to(total);
    for (const Path& path : paths()) {
        total += path.counters;
    }
    return total;
}

}  // namespace xprtrdma::xprt
