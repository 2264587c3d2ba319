// What happens to a transport over time: connections that come and go, and calls that wait.

#include <algorithm>
#include <cerrno>

#include "base/probe.hpp"
#include "xprt/requester/transport.hpp"

namespace xprtrdma::xprt {
namespace {

using namespace std::chrono_literals;

/// A break is the doing of the oldest call that was unanswered, or its bad luck. It is resent
/// first, and soon with nothing behind it, so this many breaks are not luck.
constexpr std::uint8_t max_strikes = 8;

/// Linux's server listens with a backlog of 10, and on siw it stops listening if that overflows.
constexpr std::ptrdiff_t max_attempts_on_route = 2;
/// Where the kernel's linear back-off stops too; see nfs(5).
constexpr Duration longest_patience = 600s;

double seconds(Duration duration) {
    return std::chrono::duration<double>(duration).count();
}

}  // namespace

/// Acts on a change in a connection's state.
void Transport::follow(Path& path) noexcept {
    const Connection& connection = *path.connection;
    if (connection.state() == Connection::State::broken) {
        connection_fault_ = connection.fault();
        drop(path, connection.retreated());
    } else if (!path.up() && connection.state() == Connection::State::ready) {
        const Time now = timer_.now();
        path.connected(now);
        if (path.counters.connects > 1) {
            XPRTRDMA_PROBE(reconnect, path.name(), path.counters.reconnects);
        }
        common_.log.say(Level::info, "connected to %s on %s with %s; inline %zu out and %zu in",
                        path.name(), connection.device_name(), strategy(),
                        connection.thresholds().call, connection.thresholds().reply);
        state_ = State::open;
        // Other paths may have been waiting for this attempt to end.
        if (paths_.size() > 1) {
            timer_.ring_now();
        }
    }
}

void Transport::connect(Path& path, Time now) noexcept {
    try {
        path.connection =
            std::make_unique<Connection>(provider_.connect(path.route()), common_, path.counters);
        path.connecting(now);
        // A provider may have nothing to wait for before the next step.
        timer_.ring_now();
    } catch (...) {
        connection_fault_.capture();
        note_end(path);
        path.ended(now, false);
    }
}

/// Counts and logs the end of a connection or an attempt that was not this side's choice.
void Transport::note_end(Path& path) noexcept {
    last_fault_ = connection_fault_;
    ++(path.up() ? path.counters.connections_lost : path.counters.connect_failures);
    path.counters.device_removals += path.up() && connection_fault_.code() == ENODEV ? 1U : 0U;
    if (path.up()) {
        common_.log.say(Level::warning, "lost the connection to %s: %s", path.name(),
                        connection_fault_.text());
    } else {
        common_.log.say(Level::info, "%s", connection_fault_.text());
    }
}

/// Ends a path's connection, for the reason in connection_fault_. It completes no call.
void Transport::drop(Path& path, bool our_choice) noexcept {
    Connection& connection = *closed_.emplace_back(std::move(path.connection));
    List<Call> lost;
    connection.close(lost);
    if (our_choice) {
        common_.log.say(Level::info, "closed the connection to %s: %s", path.name(),
                        connection_fault_.text());
    } else {
        note_end(path);
    }

    const bool blamed = !our_choice && connection_fault_.code() != ENODEV;
    while (!lost.empty()) {
        Call& call = lost.pop_back();
        requeue(call, blamed && lost.empty());
    }
    starved_since_ = never;
    path.ended(timer_.now(), our_choice || connection.answered());
    if (!processing_) {
        timer_.ring_now();
    }
}

void Transport::drop_carrier(const Call& call) noexcept {
    drop(*std::find_if(paths_.begin(), paths_.end(),
                       [&](const Path& path) { return path.connection.get() == call.connection; }),
         true);
}

void Transport::requeue(Call& call, bool blamed) noexcept {
    call.state = Call::State::queued;
    queue_.push_front(call);
    if (state_ == State::closed) {
        return;
    }
    call.history.lost = true;
    if (call.abandoned) {
        end_queued(call);
    } else if (blamed && ++call.history.strikes == max_strikes) {
        call.outcome.fault.set(ECONNABORTED,
                               "the call broke %u connections in a row, and may have run; see the "
                               "server's log. The last ended with: %s%s",
                               max_strikes, connection_fault_.text(),
                               no_answer_remedy(call.history));
        end_queued(call);
    } else if (call.request.resend == Resend::nobody ||
               (call.request.resend == Resend::upper && !end_if_overdue(call))) {
        const bool refused = call.request.resend == Resend::nobody;
        call.outcome.fault.set(
            ECONNRESET,
            "the connection ended before the reply came, so the call may have run%s: %s",
            refused ? ", and it is not one to resend (see the resend option)" : "",
            connection_fault_.text());
        end_queued(call);
    }
}

/// For a call that is done because the server refused its segments. Returns whether it is queued
/// again; if not, it is to be completed.
bool Transport::retry_with_single_segments(Call& call) noexcept {
    call.outcome.segments_refused = false;
    // ERR_CHUNK can also mean that the call ran, and that its reply was too long.
    if (state_ == State::closed || call.abandoned || call.request.resend == Resend::nobody) {
        return false;
    }
    common_.log.say(Level::info, "call %#x drew ERR_CHUNK; trying one segment in each chunk",
                    call.request.xid);
    call.history.single_segments = call.history.lost = true;
    if (call.request.resend == Resend::upper) {
        call.outcome.fault.set(ECONNRESET, "the server refused a chunk of several segments");
        return false;
    }
    std::exchange(call.connection, nullptr)->release(call);
    call.outcome.fault.clear();
    call.state = Call::State::queued;
    queue_.push_front(call);
    timer_.expire_by(call.history.deadline);
    return true;
}

/// For a queued call between two of the upper layer's tries, which the timer would find too late.
bool Transport::end_if_overdue(Call& call) noexcept {
    if (timer_.now() < call.history.deadline) {
        return false;
    }
    time_out(call, "the server did not answer, and no time is left to ask again");
    end_queued(call);
    return true;
}

void Transport::on_alarm() noexcept {
    const Time now = timer_.now();
    common_.calls.each([&](Call& call) { expire(call, now); });
    tend_paths(now);
    if (now < last_send_ + idle_time) {
        timer_.expire_by(last_send_ + idle_time);
    } else if (common_.calls.size() == 0) {
        common_.domains.trim();
    } else {
        timer_.expire_by(now + idle_time);
    }
}

void Transport::expire(Call& call, Time now) noexcept {
    if (call.state == Call::State::done) {
        return;
    }
    const bool overdue = now >= call.history.deadline;
    const bool carried = call.state != Call::State::queued;
    if (carried && (overdue || now >= call.reply_deadline)) {
        // Only a new connection gets back its credit and takes away its keys.
        ++common_.counters.timeouts;
        ++call.history.timeouts;
        connection_fault_.set(ETIMEDOUT, "the server did not answer call %#x in time%s",
                              call.request.xid, no_answer_remedy(call.history));
        last_fault_ = connection_fault_;
        common_.log.say(Level::warning, "server not responding to call %#x%s", call.request.xid,
                        no_answer_remedy(call.history));
        drop_carrier(call);
        if (call.outcome.fault.code() == ECONNRESET && !call.handed_back()) {
            time_out(call, "the server did not answer");
        }
    }
    if (call.state == Call::State::done) {
        return;
    }
    if (overdue) {
        common_.counters.timeouts += carried ? 0 : 1;
        time_out(call, carried               ? "the server did not answer"
                       : !any_up()           ? connection_fault_.text()
                       : waiting_for_memory_ ? "it waited for memory; raise ulimit -l or maxpinned"
                                             : "it waited for a credit");
        end_queued(call);
        return;
    }
    timer_.expire_by(call.state == Call::State::queued
                         ? call.history.deadline
                         : std::min(call.history.deadline, call.reply_deadline));
}

void Transport::time_out(Call& call, const char* detail) noexcept {
    call.outcome.fault.set(ETIMEDOUT, "the call to %s timed out and %s: %s%s",
                           paths_.front().name(),
                           call.may_have_run() ? "may have run" : "was never sent", detail,
                           no_answer_remedy(call.history));
}

/// How long a call waits for its reply on one connection.
Duration Transport::patience(const Call& call) const noexcept {
    const Settings& settings = common_.settings;
    if (call.history.timeouts == 0 || !settings.hard || settings.timeo >= longest_patience)
        [[likely]] {
        return settings.timeo;
    }
    // Growing, so that an operation that is merely slow completes in the end.
    return std::min(settings.timeo * (std::min(call.history.timeouts, 10000U) + 1),
                    longest_patience);
}

/// Gives up on attempts that are late, and starts those that are due.
void Transport::tend_paths(Time now) noexcept {
    const Duration limit = common_.settings.connect_timeout;
    const bool urgent = !queue_.empty() && !any_up();
    for (Path& path : paths_) {
        if (path.connection && !path.up() && now >= path.since() + limit) {
            connection_fault_.set(ETIMEDOUT,
                                  "cannot connect to %s: no answer in %g s; check the network and "
                                  "that the server listens for RDMA, or raise connect_timeout",
                                  path.name(), seconds(limit));
            drop(path, false);
        }
        const bool skipped = state_ == State::opening && path.exhausted();
        if (may_connect(path) && !skipped && closed_.empty() && now >= path.retry_at(urgent)) {
            connect(path, now);
        }
        if (state_ == State::opening && path.exhausted()) {
            continue;
        }
        if (path.connection && !path.up()) {
            timer_.expire_by(path.since() + limit);
        } else if (may_connect(path)) {
            timer_.expire_by(path.retry_at(urgent));
        }
        if (state_ == State::opening) {
            return;
        }
    }
    if (state_ == State::opening) {
        state_ = State::closed;
    }
}

/// Whether a path needs a connection, and has only its back-off to wait for.
bool Transport::may_connect(const Path& path) const noexcept {
    const auto in_the_way = [&](const Path& other) {
        return other.connection && !other.up() && other.route() == path.route();
    };
    return !path.connection && state_ != State::closed &&
           std::count_if(paths_.begin(), paths_.end(), in_the_way) < max_attempts_on_route;
}

bool Transport::any_up() const noexcept {
    return std::any_of(paths_.begin(), paths_.end(), [](const Path& path) { return path.up(); });
}

}  // namespace xprtrdma::xprt
