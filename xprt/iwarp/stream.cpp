// The data path of a Stream: staging, and moving bytes through the socket.

#include "xprt/iwarp/stream.hpp"

namespace xprtrdma::xprt::iwarp {

using Kind = WorkRequest::Kind;

namespace {

// One call moves about 2 MiB each way at most, and then lets the Poller's other users run.
constexpr int reads_per_turn = 32;
constexpr int writes_per_turn = 2;

}  // namespace

[[gnu::hot]] void Stream::receive(const Local& buffer) noexcept {
    if (usable() && !queues_->receiver.stage(buffer)) {
        overflow("receive");
    }
}

inline WorkRequest* Stream::stage(Kind kind) noexcept {
    if (!usable()) [[unlikely]] {
        return nullptr;
    }
    WorkRequest* request = queues_->transmitter.stage(kind);
    if (request == nullptr) {
        overflow("send");
    }
    return request;
}

[[gnu::hot]] void Stream::send(const Send& send) noexcept {
    if (WorkRequest* request = stage(send.invalidate ? Kind::send_invalidate : Kind::send)) {
        request->local = send.message;
        request->remote.key = send.invalidate.value_or(0);
        request->inline_data = send.inline_data;
    }
}

void Stream::write(const Local& source, const Remote& sink) noexcept {
    write_from(nullptr, source, sink);
}

[[gnu::hot]] void Stream::write_from(const std::byte* original, const Local& source,
                                     const Remote& sink) noexcept {
    if (WorkRequest* request = stage(Kind::write)) {
        request->original = original;
        request->local = source;
        request->remote = sink;
    }
}

void Stream::read(const Local& sink, const Remote& source) noexcept {
    if (WorkRequest* request = stage(Kind::read)) {
        request->local = sink;
        request->remote = source;
    }
}

[[gnu::hot]] void Stream::bind(const mr::Bind& bind) noexcept {
    if (WorkRequest* request = stage(Kind::bind)) {
        request->bind = bind;
    }
}

void Stream::invalidate(std::uint32_t key) noexcept {
    if (WorkRequest* request = stage(Kind::invalidate)) {
        request->remote.key = key;
    }
}

void Stream::signal(std::uint64_t id) noexcept {
    if (usable()) {
        queues_->transmitter.signal(id);
    }
}

[[gnu::hot, gnu::flatten]] void Stream::flush() noexcept {
    if (!usable()) [[unlikely]] {
        return;
    }
    Transmitter& transmitter = queues_->transmitter;
    queues_->receiver.post();
    transmitter.post();
    if (transmitter.idle()) {
        return;
    }
    if (state() == State::established) [[likely]] {
        write_socket();
    }
    transmitter.keep_unsent();
    transmitter.retire();
}

[[gnu::hot, gnu::flatten]] std::size_t Stream::poll(std::span<Completion> out,
                                                    bool spinning) noexcept {
    if (watch_) [[likely]] {
        const bool ready = watch_->take() || spinning;
        if (state() != State::established) {
            if (ready) {
                shake_hands(true);
            }
        } else if (ready) {
            read_socket(false);
            blocked_ = false;
        }
    }
    if (!queues_) [[unlikely]] {
        news_ = false;
        return 0;
    }
    Transmitter& transmitter = queues_->transmitter;
    if (!heard_ && state() == State::established) {
        await_first_fpdu();
    }
    if (!transmitter.idle() && !blocked_ && state() == State::established) {
        write_socket();
    }
    news_ = false;
    transmitter.retire();
    const std::size_t count = transmitter.has_completions() ? transmitter.reap(out) : 0;
    return count + queues_->receiver.reap(out.subspan(count));
}

[[gnu::hot]] bool Stream::pending() const noexcept {
    return news_ || (queues_ && (queues_->transmitter.has_completions() ||
                                 queues_->receiver.has_completions()));
}

[[gnu::hot, gnu::flatten]] bool Stream::nap() noexcept {
    // Until the peer is heard there is a timer to mind, and when blocked a socket to write to.
    return heard_ && !blocked_ && state() == State::established && read_socket(true);
}

/// With `wait`, the first read may sleep. False if that read had nothing to report.
bool Stream::read_socket(bool wait) noexcept {
    Receiver& receiver = queues_->receiver;
    for (int turn = 0; turn < reads_per_turn; ++turn) {
        const Receiver::Space space = receiver.space();
        if (space.staging.empty()) [[unlikely]] {
            break;
        }
        const Transfer got = read_some(socket_, space.direct, space.staging, wait && turn == 0);
        if (got.error != 0) {
            lose(got.error);
            return true;
        }
        if (got.count == 0) [[unlikely]] {
            return turn > 0 || got.interrupted;
        }
        receiver.advance(got.count);
        if (got.count < space.direct.size() + space.staging.size()) [[likely]] {
            break;
        }
    }
    if (const auto& termination = receiver.ended()) {
        terminate(*termination);
    }
    return true;
}

/// The transmitter is not idle.
void Stream::write_socket() noexcept {
    Transmitter& transmitter = queues_->transmitter;
    for (int turn = 1;; ++turn) {
        const std::span<iovec> batch = transmitter.batch();
        if (batch.empty() || blocked_) [[unlikely]] {
            break;
        }
        const Transfer sent = write_some(socket_, batch, crc_);
        if (sent.error != 0) {
            // The peer's last messages may still be waiting, and among them its reason.
            read_socket(false);
            lose(sent.error);
            return;
        }
        transmitter.advance(sent.count);
        if (transmitter.idle()) [[likely]] {
            break;
        }
        if (!transmitter.drained() || turn == writes_per_turn) {
            blocked_ = true;
            break;
        }
    }
    if (const auto& termination = transmitter.ended()) {
        terminate(*termination);
        return;
    }
    watch_->change(blocked_ ? EPOLLIN | EPOLLOUT : EPOLLIN);
    if (nudge_) [[unlikely]] {
        start_nudging();
    }
}

}  // namespace xprtrdma::xprt::iwarp
