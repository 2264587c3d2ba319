#include "xprt/responder/responder.hpp"

namespace xprtrdma::xprt {
namespace {

// A round ends at whichever comes first, so that its replies leave and the owner's other
// descriptors get their turn.
constexpr std::uint32_t max_calls_in_round = 256;
constexpr Duration max_round_time = std::chrono::milliseconds(10);
constexpr int max_accepts_in_round = 32;
/// Each refused client holds a descriptor. Beyond this many, the oldest is closed without a
/// rejection.
constexpr std::size_t max_refused = 32;

}  // namespace

Responder::Responder(std::unique_ptr<Listener> listener, Timer& timer, Wakeup& wakeup,
                     const Settings& settings) noexcept
    : timer_(timer), wakeup_(wakeup), common_(settings), listener_(std::move(listener)) {
    // A server often changes its user between listening and serving. The first round lets the
    // listener notice that, and listen again, before a client comes.
    wakeup_.request();
}

Counters Responder::counters() const noexcept {
    Counters total = common_.counters;
    common_.buffers.quota().write_to(total);
    return total;
}

template <typename Step>
void Responder::run(Connection& connection, Step step) noexcept {
    const bool was_ready = connection.ready();
    step();
    if (!was_ready && connection.ready()) {
        ready_.push_back(connection);
    }
    any_broken_ = any_broken_ || connection.broken();
}

void Responder::begin_round() noexcept {
    calls_left_ = max_calls_in_round;
    take_events();
    // Only a round of several calls needs timing.
    if (ready_.size() > 1 || (!ready_.empty() && ready_.front().pipeline().has_more())) {
        round_began_ = timer_.now();
    }
}

void Responder::take_events() noexcept {
    wakeup_.clear();

    const bool timer_expired = timer_.expired();
    const Time now = timer_expired ? timer_.now() : Time();
    for (const auto& connection : connections_) {
        run(*connection, [&] { connection->poll(); });
        if (timer_expired && connection->deadline(timer_) <= now) {
            run(*connection, [&] { connection->time_out(); });
        }
    }
    // Calls from a lost connection are not served: their client may have sent them again and gone
    // on to later ones.
    if (any_broken_) {
        reap();
    }
    if (auto first = listener_->next()) {
        accept_clients(std::move(first));
    }
    if (listening_ == static_cast<bool>(listener_->fault())) {
        report_listener();
    }
    if (!refused_.empty()) {
        reject_refused(now);
    }
}

void Responder::accept_clients(std::unique_ptr<QueuePair> first) noexcept {
    for (int i = 0; i < max_accepts_in_round; ++i) {
        std::unique_ptr<QueuePair> queue_pair = i == 0 ? std::move(first) : listener_->next();
        if (!queue_pair) {
            return;
        }
        try {
            if (!make_room()) {
                turn_away(std::move(queue_pair));
                continue;
            }
            Connection& connection = *connections_.emplace_back(
                std::make_unique<Connection>(std::move(queue_pair), common_, timer_.now()));
            run(connection, [&] { connection.poll(); });
        } catch (const std::bad_alloc&) {
            ++common_.counters.connect_failures;
            common_.log.say(Level::error, "refused a client: out of memory");
        }
    }
    wakeup_.request();
}

void Responder::turn_away(std::unique_ptr<QueuePair> queue_pair) {
    if (refused_.size() == max_refused) {
        refused_.pop_front();
    }
    refused_.push_back({std::move(queue_pair), timer_.now() + common_.settings.connect_timeout});
    ++common_.counters.connect_failures;
    common_.log.say(Level::warning, "refused a client: maxconn is %u; raise that option",
                    common_.settings.max_connections);
}

/// Destroying a queue pair whose request has arrived rejects it.
void Responder::reject_refused(Time now) noexcept {
    for (const Refused& client : refused_) {
        client.queue_pair->poll({}, false);
    }
    std::erase_if(refused_, [&](const Refused& client) {
        return client.queue_pair->state() != QueuePair::State::resolving || client.deadline <= now;
    });
    if (!refused_.empty()) {
        timer_.expire_by(refused_.front().deadline);
    }
}

void Responder::report_listener() noexcept {
    listening_ = !listener_->fault();
    if (listening_) {
        common_.log.say(Level::info, "listening again");
    } else {
        common_.log.say(Level::warning, "not listening, and trying again: %s",
                        listener_->fault().text());
    }
}

/// At the limit, the oldest client that has yet to send its request gives way to a new one.
bool Responder::make_room() noexcept {
    if (connections_.size() < common_.settings.max_connections) {
        return true;
    }
    const auto silent = std::find_if(connections_.begin(), connections_.end(),
                                     [](const auto& other) { return !other->accepted(); });
    if (silent == connections_.end()) {
        return false;
    }
    ++common_.counters.connect_failures;
    connections_.erase(silent);
    return true;
}

void Responder::reap() noexcept {
    any_broken_ = false;
    if (latest_ != nullptr && latest_->broken()) {
        latest_ = nullptr;
    }
    std::erase_if(connections_, [&](const auto& connection) {
        if (connection->broken() && connection->ready()) {
            ready_.remove(*connection);
        }
        return connection->broken();
    });
}

bool Responder::has_next() const noexcept {
    return !ready_.empty() && calls_left_ > 0;
}

Responder::Request Responder::next() noexcept {
    --calls_left_;
    serving_ = &ready_.pop_front();
    return {serving_->pipeline().call(), serving_->peer()};
}

bool Responder::reply(std::size_t length, std::optional<Extent> item,
                      const std::byte* original) noexcept {
    const bool carried = serving_->pipeline().reply(length, item, original);
    if (original != nullptr) {
        serving_->post();
    }
    end_call();
    return carried;
}

void Responder::refuse() noexcept {
    serving_->pipeline().refuse(RdmaError::chunk);
    end_call();
}

void Responder::drop() noexcept {
    serving_->pipeline().drop();
    end_call();
}

void Responder::end_call() noexcept {
    latest_ = std::exchange(serving_, nullptr);
    Connection& connection = *latest_;
    run(connection, [&] {
        if (!connection.broken()) {
            connection.pipeline().advance();
        }
    });
    if (has_next() && timer_.now() - round_began_ >= max_round_time) {
        calls_left_ = 0;
    }
}

bool Responder::post_answer() noexcept {
    if (latest_ == nullptr) {
        return true;
    }
    Connection& connection = *latest_;
    run(connection, [&] { connection.post(); });
    if (!connection.holds_unsent()) {
        connection.lagging = false;
        return true;
    }
    if (connection.pending()) {
        wakeup_.request();
    }
    return connection.lagging;
}

void Responder::stop_waiting_for_answer() noexcept {
    if (latest_ != nullptr) {
        latest_->lagging = true;
    }
}

bool Responder::drain() noexcept {
    bool drained = true;
    for (const auto& connection : connections_) {
        if (connection->accepted() && !connection->broken()) {
            drained = connection->pipeline().drain() && drained;
            run(*connection, [&] { connection->post(); });
        }
        if (connection->pending()) {
            wakeup_.request();
        }
    }
    return drained;
}

void Responder::catch_up() noexcept {
    take_events();
    if (flush()) {
        wakeup_.request();
    }
}

/// Posts all that is staged. True if work is left that no descriptor will announce.
bool Responder::flush() noexcept {
    bool unannounced = false;
    for (const auto& connection : connections_) {
        run(*connection, [&] { unannounced = connection->flush() || unannounced; });
    }
    if (any_broken_) {
        reap();
    }
    return unannounced;
}

void Responder::end_round() noexcept {
    const bool unannounced = flush();
    if (common_.buffers.should_retry() || unannounced || !ready_.empty()) {
        wakeup_.request();
    }
    for (const auto& connection : connections_) {
        timer_.expire_by(connection->deadline(timer_));
    }
}

}  // namespace xprtrdma::xprt
