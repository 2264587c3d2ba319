// The flow of calls: from submit to the queue, to a connection, and back to the upper layer.

#include "xprt/requester/transport.hpp"

#include <cerrno>

#include "base/probe.hpp"

namespace xprtrdma::xprt {
namespace {

using namespace std::chrono_literals;

/// One process() goes round at most this often, so that callbacks that keep it busy still return.
constexpr int max_rounds = 4;

/// The locked-memory limit is the whole process's, so another transport may soon give some back.
constexpr Duration memory_patience = 1s;
constexpr Duration memory_retry = 20ms;

}  // namespace

Transport::Transport(const Settings& settings, const std::vector<std::vector<Route>>& paths,
                     Provider& provider, Timer& timer, Upper& upper)
    : provider_(provider), timer_(timer), upper_(upper), common_(settings) {
    for (const std::vector<Route>& routes : paths) {
        paths_.emplace_back(routes);
    }
    // No path connects while it has a closed connection here, so dropping one allocates nothing.
    closed_.reserve(paths_.size());
    timer_.ring_now();
}

[[gnu::hot]] int Transport::submit(Call& call, bool more) noexcept {
    const Settings& settings = common_.settings;
    const Request& request = call.request;
    if (state_ == State::closed) [[unlikely]] {
        return ESHUTDOWN;
    }
    if (Call* twin = common_.calls.find(request.xid)) [[unlikely]] {
        if (!twin->abandoned) {
            return EEXIST;
        }
        // Its reply could not be told from this call's. It is recycled later, by process(), since
        // this may be its own completion.
        if (twin->state != Call::State::done) {
            connection_fault_.set(ECONNRESET, "the XID of a cancelled call was used again");
            drop_carrier(*twin);
        }
    }
    if (common_.calls.size() >= settings.max_queue) [[unlikely]] {
        ++common_.counters.full_queues;
        return EAGAIN;
    }
    XPRTRDMA_PROBE(submit, request.xid, request.message.length());

    call.outcome.fault.clear();
    call.outcome.sent = call.outcome.segments_refused = call.abandoned = false;
    call.outcome.placed = 0;
    Time& deadline = call.history.deadline;
    deadline = std::min(deadline, settings.soft_deadline(timer_));
    timer_.expire_by(deadline);
    call.state = Call::State::queued;
    common_.calls.insert(call);
    if (queue_.empty()) {
        starved_since_ = never;
        waiting_for_memory_ = false;
    }
    queue_.push_back(call);
    if (call.history.lost) [[unlikely]] {
        end_if_overdue(call);
    }
    unposted_ = true;
    if (!more) {
        flush();
    }
    return 0;
}

// The path of a call that goes well is compiled as one function. What is rare, or large beside the
// cost of calling it, is marked noinline.
[[gnu::hot, gnu::flatten]] std::size_t Transport::process(bool spinning) noexcept {
    processing_ = true;
    std::size_t completed = 0;
    // Replies come before timers: one that is here already must not be taken for silence.
    bool rang = timer_.expired();
    for (int round = 1;; ++round) {
        for (Path& path : paths_) {
            if (path.connection) [[likely]] {
                path.connection->process(spinning);
                if (!path.up() || path.connection->state() != Connection::State::ready) {
                    follow(path);
                }
            }
        }
        if (std::exchange(rang, false)) {
            on_alarm();
        }
        if (common_.callback_credits > 0) {
            answer_callbacks();
        }
        completed += complete_done();
        if (!closed_.empty()) {
            closed_.clear();
            tend_paths(timer_.now());
        }
        if (!post()) [[likely]] {
            break;
        }
        if (round == max_rounds) {
            timer_.ring_now();
            break;
        }
    }
    processing_ = false;
    return completed;
}

/// Sends what can be sent. Returns whether there is work that no descriptor will announce.
[[gnu::hot, gnu::flatten, gnu::noinline]] bool Transport::post() noexcept {
    unposted_ = false;
    if (!queue_.empty()) {
        dispatch();
    }
    bool more = !common_.done.empty();
    for (Path& path : paths_) {
        if (path.connection) [[likely]] {
            path.connection->flush();
            more = more || path.connection->pending();
        }
    }
    return more;
}

void Transport::dispatch() noexcept {
    Time now = never;
    while (!queue_.empty()) {
        Connection* connection = roomiest();
        if (connection == nullptr) [[unlikely]] {
            if (!any_up()) {
                // The wait for the next attempt is shorter now that it holds up a call.
                for (const Path& path : paths_) {
                    if (state_ == State::open && may_connect(path)) {
                        timer_.expire_by(path.retry_at(true));
                    }
                }
            }
            return;
        }
        Call& call = queue_.front();
        const Connection::Sent sent = connection->send(call, queue_);
        if (sent == Connection::Sent::yes) [[likely]] {
            if (now == never) {
                // Under `soft`, silence that came a little early would earn the call one try more.
                now = common_.settings.hard ? timer_.coarse_now() : timer_.now();
            }
            last_send_ = now;
            naps_left_ = naps_per_send;
            call.reply_deadline = call.request.watched ? now + patience(call) : never;
            timer_.expire_by(std::min(call.reply_deadline, now + idle_time));
            starved_since_ = never;
            waiting_for_memory_ = false;
        } else if (sent == Connection::Sent::later ||
                   wait_for_memory(call, connection->memory_fault())) {
            return;
        }
    }
}

Connection* Transport::roomiest() noexcept {
    if (paths_.size() == 1) [[likely]] {
        Connection* only = paths_.front().connection.get();
        return only != nullptr && only->room() > 0 ? only : nullptr;
    }
    Connection* best = nullptr;
    std::size_t most = 0;
    std::size_t index = turn_;
    for (std::size_t left = paths_.size(); left > 0; --left) {
        index = index + 1 < paths_.size() ? index + 1 : 0;
        Connection* connection = paths_[index].connection.get();
        std::size_t room = connection != nullptr ? connection->room() : 0;
        // A new connection learns its grant only from a reply, so it gets the next call.
        if (room > 0 && !connection->answered()) {
            room = SIZE_MAX;
        }
        if (room > most) {
            most = room;
            best = connection;
            turn_ = index;
        }
    }
    return best;
}

/// Whether the first queued call is to wait. If not, it has been failed.
bool Transport::wait_for_memory(Call& call, const Fault& fault) noexcept {
    // A device that is being removed fails in any way at all, before its connections hear of it.
    if (fault.code() != EMSGSIZE) {
        if (!std::exchange(waiting_for_memory_, true)) {
            ++common_.counters.memory_waits;
            common_.log.say(Level::debug, "calls are waiting: %s", fault.text());
        }
        if (common_.calls.size() > queue_.size() + common_.done.size() || !closed_.empty()) {
            return true;
        }
        const Time now = timer_.now();
        starved_since_ = std::min(starved_since_, now);
        if (now < starved_since_ + memory_patience) {
            // All devices share the budget, and a domain gives up only its own idle buffers.
            common_.domains.trim();
            timer_.expire_by(now + memory_retry);
            return true;
        }
    }
    call.outcome.fault = fault;
    end_queued(call);
    return false;
}

void Transport::end_queued(Call& call) noexcept {
    call.state = Call::State::done;
    common_.done.push_back(queue_.remove(call));
}

void Transport::answer_callbacks() noexcept {
    for (Path& path : paths_) {
        if (path.connection) [[likely]] {
            path.connection->answer_callbacks(upper_);
        }
    }
}

std::size_t Transport::complete_done() noexcept {
    std::size_t completed = 0;
    while (!common_.done.empty()) {
        Call& call = common_.done.pop_front();
        if (call.outcome.segments_refused && retry_with_single_segments(call)) [[unlikely]] {
            continue;
        }
        completed += call.abandoned ? 0 : 1;
        complete(call);
    }
    return completed;
}

void Transport::complete(Call& call) noexcept {
    common_.calls.erase(call);
    if (!call.abandoned) [[likely]] {
        upper_.complete(call);
    }
    if (call.connection != nullptr) [[likely]] {
        call.connection->release(call);
    }
    upper_.recycle(call);
}

void Transport::report_failure(const Call& call) noexcept {
    const Fault& fault = call.outcome.fault;
    if (fault.code() == ECANCELED) {
        ++common_.counters.cancels;
        return;
    }
    ++common_.counters.failed_calls;
    last_fault_ = fault;
    common_.log.say(Level::error, "%s", fault.text());
}

bool Transport::cancel(std::uint32_t xid) noexcept {
    Call* call = common_.calls.find(xid);
    if (call == nullptr || call->abandoned) {
        return false;
    }
    if (call->lends_in_place()) {
        connection_fault_.set(ECONNRESET, "it was dropped to cancel a call");
        drop_carrier(*call);
    }
    call->outcome.fault.set(ECANCELED, "the call was cancelled");
    if (call->state == Call::State::queued) {
        complete(queue_.remove(*call));
    } else if (call->state == Call::State::done) {
        complete(common_.done.remove(*call));
    } else {
        // The peer has only pool memory, so the caller need not wait, nor the connection end.
        call->abandoned = true;
        upper_.complete(*call);
    }
    if (!processing_) {
        // Other calls may have been waiting behind it, or a sleeping thread for it.
        timer_.ring_now();
    }
    return true;
}

void Transport::close() noexcept {
    state_ = State::closed;
    connection_fault_.set(ECANCELED, "the transport was closed");
    for (Path& path : paths_) {
        if (path.connection) [[likely]] {
            drop(path, true);
        }
    }
    for (Call& call : queue_) {
        call.outcome.fault = connection_fault_;
        end_queued(call);
    }
    complete_done();
    closed_.clear();
}

void Transport::deregister_memory(const std::byte* start) {
    const Bytes memory = common_.domains.find(start);
    if (memory.empty()) {
        throw Error(ENOENT, "cannot deregister %p: no registered memory starts there",
                    static_cast<const void*>(start));
    }
    const auto elsewhere = [&](Bytes piece) { return !overlap(piece, memory); };
    common_.calls.each([&](const Call& call) {
        if (!call.abandoned &&
            !(call.request.message.each(elsewhere) && call.request.destination.each(elsewhere))) {
            throw Error(EBUSY, "cannot deregister %p: call %#x uses it; wait for it or cancel it",
                        static_cast<const void*>(start), call.request.xid);
        }
    });
    common_.domains.remove(start);
}

void Transport::accept_callbacks() noexcept {
    common_.callback_credits = common_.settings.callback_slots;
    unposted_ = true;
    flush();
}

Counters Transport::counters() const noexcept {
    Counters total = common_.counters;
    for (const Path& path : paths_) {
        total += path.counters;
    }
    return total;
}

}  // namespace xprtrdma::xprt
