// The data path of a Stream: staging, and moving bytes through the socket.

#include "xprt/iwarp/stream.hpp"

#include "base/scatter.hpp"
#include "xprt/iwarp/shared_regions.hpp"

namespace xprtrdma::xprt::iwarp {

using Kind = WorkRequest::Kind;

namespace {

// One call moves about 2 MiB each way at most, and then lets the Poller's other users run.
constexpr int reads_per_turn = 32;
constexpr int writes_per_turn = 2;

}  // namespace

void Stream::receive(const Local& buffer) noexcept {
    if (usable() && !queues_->receiver.stage(buffer)) {
        overflow("receive");
    }
}

inline WorkRequest* Stream::stage(Kind kind) noexcept {
    if (!usable()) {
        return nullptr;
    }
    WorkRequest* request = queues_->transmitter.stage(kind);
    if (request == nullptr) {
        overflow("send");
    }
    return request;
}

void Stream::send(const Send& send) noexcept {
    if (WorkRequest* request = stage(send.invalidate ? Kind::send_invalidate : Kind::send)) {
        request->local = send.message;
        request->remote.key = send.invalidate.value_or(0);
        request->inline_data = send.inline_data;
    }
}

void Stream::write(const Local& source, const Remote& sink) noexcept {
    write_from(nullptr, source, sink);
}

void Stream::write_from(const std::byte* original, const Local& source,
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

void Stream::bind(const mr::Bind& bind) noexcept {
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

XPRTRDMA_FAST_PATH void Stream::flush() noexcept {
    if (!usable()) {
        return;
    }
    Transmitter& transmitter = queues_->transmitter;
    queues_->receiver.post();
    transmitter.post();
    if (transmitter.idle()) {
        return;
    }
    if (state() == State::established) {
        write_socket();
    }
    transmitter.keep_unsent();
    transmitter.retire();
}

XPRTRDMA_FAST_PATH std::size_t Stream::poll(std::span<Completion> out, bool spinning) noexcept {
    if (watch_) {
        const bool ready = watch_->take() || spinning;
        if (state() != State::established) {
            if (ready) {
                shake_hands(true);
            }
        } else if (ready) {
            read_socket();
            blocked_ = false;
        }
    }
    if (!queues_) {
        state_changed_ = false;
        return 0;
    }
    Transmitter& transmitter = queues_->transmitter;
    if (!heard_ && state() == State::established) {
        await_first_fpdu();
    }
    if (!transmitter.idle() && !blocked_ && state() == State::established) {
        write_socket();
    }
    state_changed_ = false;
    transmitter.retire();
    const std::size_t count = transmitter.has_completions() ? transmitter.reap(out) : 0;
    return count + queues_->receiver.reap(out.subspan(count));
}

bool Stream::pending() const noexcept {
    return state_changed_ || (queues_ && (queues_->transmitter.has_completions() ||
                                          queues_->receiver.has_completions()));
}

void Stream::read_socket() noexcept {
    const Touching touching(domain_->reader());
    Receiver& receiver = queues_->receiver;
    for (int turn = 0; turn < reads_per_turn; ++turn) {
        const std::span<iovec> space = receiver.space();
        if (space.empty()) {
            break;
        }
        const Transfer got = read_some(socket_, space);
        if (got.error != 0) {
            return lose(got.error);
        }
        // A read that did not fill all the space has emptied the socket.
        const bool emptied = got.count < Scatter(space).length();
        receiver.advance(got.count);
        if (emptied) {
            break;
        }
    }
    if (const auto& termination = receiver.ended()) {
        terminate(*termination);
    }
}

/// The transmitter is not idle.
void Stream::write_socket() noexcept {
    const Touching touching(domain_->reader());
    Transmitter& transmitter = queues_->transmitter;
    for (int turn = 1;; ++turn) {
        const std::span<iovec> batch = transmitter.batch();
        if (batch.empty() || blocked_) {
            break;
        }
        const Transfer sent = write_some(socket_, batch, crc_);
        if (sent.error != 0) {
            return write_failed(sent.error);
        }
        transmitter.advance(sent.count);
        if (transmitter.idle()) {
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
    if (nudge_) {
        start_nudging();
    }
}

void Stream::write_failed(int code) noexcept {
    // The peer's last messages may still be waiting, and among them its reason.
    read_socket();
    lose(code);
}

}  // namespace xprtrdma::xprt::iwarp
