#include "xprt/responder/connection.hpp"

#include "xprt/queue_creation.hpp"

namespace xprtrdma::xprt::responder {
namespace {

/// A message with more segments than this is staged in several goes.
constexpr std::uint32_t send_queue_size = 128;
/// Enough to go on with, when locked memory is short.
constexpr QueueSizes least_queues{16, 1 + ReceiveRing::batch};
/// Holds a header with one segment and a short reply.
constexpr std::uint32_t inline_data_size = 128;
/// How long a silent peer may hold memory that other calls are waiting for.
constexpr Duration timeout_when_exhausted = std::chrono::seconds(2);

}  // namespace

Connection::Connection(std::unique_ptr<QueuePair> queue_pair, Common& common, Time now) noexcept
    : common_(common),
      queue_pair_(std::move(queue_pair)),
      handshake_deadline_(now + common.settings.connect_timeout) {}

Connection::~Connection() {
    if (broken() && accepted()) {
        ++common_.counters.connections_lost;
        say(Level::info, "is gone", queue_pair_->fault().text());
    }
    // The device stops using the pipeline's memory before that is freed.
    queue_pair_->disconnect();
    queue_pair_->destroy();
}

void Connection::poll() noexcept {
    std::size_t count = 0;
    do {
        count = queue_pair_->poll(completions_, false);
        for (const Completion& completion : std::span(completions_).first(count)) {
            pipeline_->complete(completion);
            handshake_deadline_ = never;
            if (completion.queue == Completion::Queue::send) {
                waiting_since_ = never;
            }
        }
    } while (count == completions_.size());

    if (!accepted() && queue_pair_->state() == QueuePair::State::resolved) {
        accept();
    }
    if (queue_pair_->state() == QueuePair::State::established) {
        handshake_deadline_ = never;
    }
    if (accepted() && !broken()) {
        pipeline_->advance();
    }
}

void Connection::accept() noexcept {
    const Settings& settings = common_.settings;
    peer_ = queue_pair_->peer_address();
    const PrivateData said =
        PrivateData::find(queue_pair_->peer_private_data()).value_or(PrivateData{});
    const std::size_t receive_size = settings.buffer_size(said.send_size);
    try {
        const QueueSizes sizes = create_queues(
            *queue_pair_, {send_queue_size, settings.slots + ReceiveRing::batch, inline_data_size},
            least_queues, [&] { return common_.buffers.trim(); });
        pipeline_ = std::make_unique<Pipeline>(*queue_pair_, sizes, said, receive_size, common_);
    } catch (const std::exception& error) {
        ++common_.counters.connect_failures;
        say(Level::error, "was refused", error.what());
        queue_pair_->disconnect();
        return;
    }
    post();
    const PrivateData ours{settings.memory.remote_invalidation, settings.inline_size, receive_size};
    queue_pair_->connect(ours.encode());
    ++common_.counters.connects;
    say(Level::info, "connected", queue_pair_->protection_domain().name());
}

void Connection::post() noexcept {
    if (accepted() && pipeline_->take_staged()) {
        queue_pair_->flush();
    }
}

bool Connection::flush() noexcept {
    post();
    // A software provider finishes requests as it posts them. Taking those completions now saves
    // a wake-up; going on for longer would let one client keep the thread.
    if (queue_pair_->pending()) {
        poll();
        post();
    }
    return queue_pair_->pending();
}

Time Connection::deadline(const Timer& clock) noexcept {
    if (!accepted() || !pipeline_->waits_for_peer()) {
        waiting_since_ = never;
        return handshake_deadline_;
    }
    if (waiting_since_ == never) {
        waiting_since_ = clock.now();
    }
    const Duration timeo = common_.settings.timeo;
    return waiting_since_ +
           (pipeline_->in_the_way() ? std::min(timeo, timeout_when_exhausted) : timeo);
}

void Connection::time_out() noexcept {
    ++common_.counters.timeouts;
    say(Level::warning, "was dropped",
        handshake_deadline_ != never ? "it did not connect within connect_timeout"
                                     : "it stopped taking replies or answering RDMA Reads");
    queue_pair_->disconnect();
}

void Connection::say(Level level, const char* what, const char* why) const noexcept {
    try {
        common_.log.say(level, "client %s %s: %s", peer_ ? peer_.text().c_str() : "(unknown)", what,
                        why);
    } catch (const std::bad_alloc&) {
        common_.log.say(level, "a client %s: %s", what, why);
    }
}

}  // namespace xprtrdma::xprt::responder
