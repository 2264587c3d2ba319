// How a Stream is connected, and how it ends.

#include <algorithm>
#include <cerrno>

#include "xprt/iwarp/stream.hpp"

namespace xprtrdma::xprt::iwarp {
namespace {

using namespace std::chrono_literals;

constexpr std::uint32_t max_queue_size = 1U << 20;
constexpr Duration first_nudge = 100ms;
constexpr Duration last_nudge = 6400ms;

bool wants_crc(ProviderSettings::Crc crc, const Address& peer) {
    return crc == ProviderSettings::Crc::automatic ? !peer.loopback()
                                                   : crc == ProviderSettings::Crc::on;
}

}  // namespace

Stream::Stream(Role role, Descriptor socket, const Address& peer,
               std::shared_ptr<ProtectionDomain> domain, ProviderSettings::Crc crc, Poller& poller)
    : role_(role),
      poller_(poller),
      domain_(std::move(domain)),
      local_(bound_address(socket)),
      peer_(peer),
      peer_name_(peer.text()),
      socket_(std::move(socket)),
      fork_rule_(std::in_place, socket_.get(), InChild::closed),
      handshake_(role, socket_, peer_name_.c_str(), wants_crc(crc, peer)) {
    if (role == Role::initiator) {
        enter(State::resolved);
    } else {
        watch_socket();
    }
}

void Stream::watch_socket() {
    // The socket has had a ForkRule of its own from the start.
    watch_.emplace(poller_, socket_.get(), EPOLLIN, InChild::kept);
}

QueueSizes Stream::create(QueueSizes wanted) {
    const QueueSizes sizes{std::clamp(wanted.send, 1U, max_queue_size),
                           std::clamp(wanted.receive, 1U, max_queue_size),
                           std::min(wanted.inline_data, Transmitter::max_copied)};
    queues_ = std::make_unique<Queues>(*domain_, domain_->new_stream(), sizes);
    return sizes;
}

void Stream::connect(Bytes private_data) noexcept {
    if (state() != State::resolved || !queues_) {
        broken_by().set(EINVAL, "cannot start iWARP with %s: the queue pair is not ready",
                        peer_name_.c_str());
        close();
        return;
    }
    enter(State::connecting);
    if (role_ == Role::responder) {
        handshake_.accept(private_data);
    } else {
        try {
            nudge_.emplace(poller_);
            // Not sooner: epoll reports an unconnected socket as hung up.
            watch_socket();
        } catch (...) {
            broken_by().capture();
            close();
            return;
        }
        handshake_.request(peer_, private_data);
        local_ = bound_address(socket_);
    }
    shake_hands(false);
    state_changed_ = state() != State::connecting;
}

void Stream::shake_hands(bool readable) noexcept {
    handshake_.write();
    if (readable && !handshake_.fault() && !handshake_.writing() && !handshake_.done()) {
        handshake_.read();
    }
    if (handshake_.fault()) {
        broken_by() = handshake_.fault();
        close();
        return;
    }
    watch_->change(handshake_.writing() ? EPOLLOUT : EPOLLIN);
    if (handshake_.done()) {
        const Terms terms = handshake_.terms();
        crc_ = terms.crc;
        queues_->receiver.start(terms);
        if (role_ == Role::initiator) {
            queues_->transmitter.start(terms);
        }
        enter(State::established);
    } else if (handshake_.heard() && state() == State::resolving) {
        enter(State::resolved);
    }
}

// A responder sends no FPDU before it has received one (RFC 5044 §7.1.2).
//
// siw starts to watch its socket only after sending its MPA reply, and overlooks what arrived in
// between until more does. So an initiator that gets no answer sends a few empty RDMA Writes,
// which every peer ignores.
void Stream::await_first_fpdu() noexcept {
    Transmitter& transmitter = queues_->transmitter;
    if (queues_->receiver.heard()) {
        heard_ = true;
        nudge_.reset();
        transmitter.start(handshake_.terms());
    } else if (nudge_ && nudge_->expired()) {
        if (transmitter.drained() && !transmitter.in_message()) {
            transmitter.frame_empty_write();
        }
        if (nudge_delay_ < last_nudge) {
            nudge_delay_ *= 2;
            nudge_->expire_by(nudge_->now() + nudge_delay_);
        }
    }
}

void Stream::start_nudging() noexcept {
    if (nudge_delay_ == Duration::zero() && queues_->transmitter.has_sent()) {
        nudge_delay_ = first_nudge;
        nudge_->expire_by(nudge_->now() + nudge_delay_);
    }
}

void Stream::overflow(const char* queue) noexcept {
    broken_by().set(ENOSPC, "closed the iWARP connection to %s: its %s queue overflowed",
                    peer_name_.c_str(), queue);
    close();
}

// The Terminate gets one try: breaking never waits for the peer.
void Stream::terminate(const Termination& termination) noexcept {
    if (termination.window_refused) {
        set_break_kind(Break::window_refused);
    }
    explain(termination, peer_name_.c_str(), broken_by());
    if (!termination.by_peer) {
        Transmitter& transmitter = queues_->transmitter;
        // A responder may send once any FPDU has arrived, even one that it refuses (RFC 5044
        // §7.1.2).
        if (queues_->receiver.ended()) {
            transmitter.start(handshake_.terms());
        }
        if (const std::span<iovec> batch = transmitter.last_batch(termination); !batch.empty()) {
            transmitter.advance(write_some(socket_, batch, true).count);
        }
    }
    close();
}

void Stream::lose(int code) noexcept {
    if (code == ECONNRESET || code == EPIPE) {
        broken_by().set(ECONNRESET,
                        "%s closed the iWARP connection; if that is unexpected, see its log",
                        peer_name_.c_str());
    } else {
        broken_by().set(code, "lost the iWARP connection to %s: %s; check the peer and the network",
                        peer_name_.c_str(), describe(code));
    }
    close();
}

void Stream::disconnect() noexcept {
    if (state() != State::broken) {
        broken_by().set(ECONNABORTED, "the iWARP connection to %s was closed from this end",
                        peer_name_.c_str());
        close();
    }
}

void Stream::destroy() noexcept {
    disconnect();
    queues_.reset();
    state_changed_ = false;
}

void Stream::close() noexcept {
    if (!socket_) {
        return;
    }
    // Only a client discards what it has not yet sent. A server's late reply does no harm, and may
    // be the last that it sends before it exits.
    if (role_ == Role::initiator && handshake_.done() && !handshake_.fault()) {
        abandon_backlog(socket_);
    }
    handshake_.reject();
    hang_up(socket_);
    nudge_.reset();
    watch_.reset();
    fork_rule_.reset();
    socket_.reset();
    state_changed_ = true;
}

}  // namespace xprtrdma::xprt::iwarp
