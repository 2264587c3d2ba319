// A connection's set-up and teardown.

#include "xprt/requester/connection.hpp"

#include <cerrno>

#include "xprt/queue_creation.hpp"
#include "xprt/wire/private_data.hpp"

namespace xprtrdma::xprt {
namespace {

/// With fewer, Sends would have to be signalled often, however few calls are in flight.
constexpr std::uint32_t usual_least_send_queue = 256;
/// A header with one segment, and an NFS READ with AUTH_SYS.
constexpr std::uint32_t inline_data_size = 256;

}  // namespace

Connection::~Connection() {
    List<Call> none;
    close(none);
    if (header_pools_ != nullptr) {
        mr::DeviceMemory::give_back(*header_pools_);
    }
    if (device_ != nullptr) {
        --device_->users;
    }
    // A connection that failed for lack of memory frees what it did pin, so that another path can
    // connect.
    if (cause_.for_want_of_memory()) {
        memory_.trim();
    }
}

void Connection::process(bool spinning) noexcept {
    take_completions(spinning);
    if (queue_pair_->state() == QueuePair::State::broken) {
        note_broken_queue_pair();
    } else if (state_ != State::ready) {
        set_up();
    } else if (!replied_.empty() || !unmapping_.empty()) {
        unmap_replied();
    }
}

void Connection::flush() noexcept {
    if (state_ != State::ready && state_ != State::probing) {
        return;
    }
    // A message that answers no call has used up a receive that a reply is counting on.
    if (const mr::Failure failure = receives_->ensure(sent_.size() + common_.callback_credits)) {
        return break_for(failure);
    }
    const bool receives = receives_->take_staged();
    if (sends_->take_staged() || receives) {
        queue_pair_->flush();
        if (queue_pair_->state() == QueuePair::State::broken) {
            note_broken_queue_pair();
        }
    }
}

void Connection::set_up() noexcept {
    try {
        mr::Failure failure;
        if (state_ == State::resolving && queue_pair_->state() == QueuePair::State::resolved) {
            connect();
        }
        if (state_ == State::connecting && queue_pair_->state() == QueuePair::State::established) {
            failure = make_rings(settle_thresholds());
            failure = failure ? failure : start_probe();
        }
        if (!failure && state_ == State::probing && sends_->retired(probe_fence_)) {
            failure = continue_probe();
        }
        if (failure) {
            break_for(failure);
        } else if (queue_pair_->state() == QueuePair::State::broken) {
            note_broken_queue_pair();
        }
    } catch (...) {
        broken_by().capture();
        if (cause_.fault.code() == ENOMEM) {
            cause_.reason = Disconnect::Reason::locked_memory;
        }
    }
}

// Makes only what must exist before the request is sent, since most attempts end here while a
// server is away.
void Connection::connect() {
    const Settings& settings = common_.settings;
    device_ = &memory_.on(queue_pair_->share_protection_domain());
    ++device_->users;
    queue_sizes_ = create_queues();

    // The server would pick the key to invalidate, and that of a dma-buf cannot be.
    offers_invalidation_ = settings.memory.remote_invalidation &&
                           strategy().allows_remote_invalidation() &&
                           !memory_.server().has_dmabuf();
    const PrivateData ours{offers_invalidation_, settings.inline_size, settings.inline_size};
    queue_pair_->connect(ours.encode());
    state_ = State::connecting;
}

/// Also settles `slots_`, which is less than the option if the queues are small.
QueueSizes Connection::create_queues() {
    const Settings& settings = common_.settings;
    const std::uint32_t extra_receives = settings.callback_slots + ReceiveRing::batch;
    const QueueSizes wanted{
        std::max(strategy().requests_per_call() * settings.slots, usual_least_send_queue),
        settings.slots + extra_receives, inline_data_size};
    const QueueSizes least{max_requests_per_call, 1 + extra_receives};
    const QueueSizes sizes =
        xprt::create_queues(*queue_pair_, wanted, least, [&] { return memory_.trim(); });
    if (sizes.send < least.send || sizes.receive < least.receive) {
        throw Error(EOPNOTSUPP, "cannot use %s: its queues hold only %u and %u requests",
                    device_name(), sizes.send, sizes.receive);
    }
    slots_ = std::min(settings.slots, sizes.receive - extra_receives);
    if (slots_ < settings.slots) {
        log_.say(Level::info, "the queues on %s have room for only %u calls in flight",
                 device_name(), slots_);
    }
    return sizes;
}

/// Returns the size that receive buffers need.
std::size_t Connection::settle_thresholds() noexcept {
    const Settings& settings = common_.settings;
    const std::optional<PrivateData> said = PrivateData::find(queue_pair_->peer_private_data());
    const PrivateData theirs =
        said.value_or(PrivateData{false, settings.peer_inline_size, settings.peer_inline_size});
    has_private_data_ = said.has_value();
    thresholds_ = {std::min(settings.inline_size, theirs.receive_size),
                   std::min(settings.inline_size, theirs.send_size)};
    return settings.buffer_size(thresholds_.reply);
}

// Receives can wait until their size is known, because a server sends nothing before the first
// call. It may send callbacks only once a call has told it that they are taken (RFC 8167 §6).
mr::Failure Connection::make_rings(std::size_t receive_size) {
    header_pools_ =
        &device_->borrow_header_pools(receive_size, common_.settings.buffer_size(thresholds_.call));
    receives_.emplace(*queue_pair_, queue_sizes_, header_pools_->receives, counters_);
    sends_.emplace(*queue_pair_, queue_sizes_, max_requests_per_call, header_pools_->sends,
                   counters_);
    if (const mr::Failure failure = receives_->ensure(1 + common_.callback_credits)) {
        return failure;
    }
    receives_->take_staged();
    queue_pair_->flush();
    // This pins the first slab of Sends, which the connection cannot do without.
    return sends_->provide(thresholds_.call);
}

void Connection::note_broken_queue_pair() noexcept {
    if (state_ == State::broken) {
        return;
    }
    using Break = QueuePair::Break;
    using Reason = Disconnect::Reason;
    const Fault& fault = queue_pair_->fault();
    switch (queue_pair_->break_kind()) {
    case Break::device_removed:
        broken_by(Reason::device_removed) = fault;
        break;
    case Break::credentials_changed:
        broken_by(Reason::credentials_changed) = fault;
        break;
    case Break::port_down:
        broken_by(Reason::port_down) = fault;
        break;
    case Break::stale_connection:
        broken_by(Reason::stale_connection) = fault;
        break;
    case Break::connection:
    case Break::window_refused:
        fail(fault);
        break;
    }
}

void Connection::break_for(const mr::Failure& failure) noexcept {
    using Reason = Disconnect::Reason;
    Fault fault;
    domain().explain(failure, fault);
    if (failure.is_shortage()) {
        const bool ours = failure.cause == mr::Failure::Cause::maxpinned;
        broken_by(ours ? Reason::maxpinned : Reason::locked_memory) = fault;
    } else if (failure.is_exhaustion()) {
        // A device that has run out of resources does not show that the strategy fails, so this is
        // no reason to fall back.
        broken_by() = fault;
    } else {
        fail(fault);
    }
}

Fault& Connection::broken_by(Disconnect::Reason reason) noexcept {
    state_ = State::broken;
    cause_.reason = reason;
    return cause_.fault;
}

void Connection::close(List<Call>& lost) noexcept {
    if (state_ == State::closed) {
        return;
    }
    queue_pair_->disconnect();
    if (state_ == State::ready) {
        // Replies that are already here save a resend. Nothing is waited for.
        take_completions(false);
    }
    state_ = State::closed;

    // Windows first: a bound one keeps its queue pair and its region from being destroyed.
    if (lender_) {
        lender_->revoke_all();
    }
    queue_pair_->destroy();
    if (lender_) {
        lender_->take_back(probe_);
        probe_.return_buffer();
    }

    for (List<Call>* calls : {&unmapping_, &replied_}) {
        while (!calls->empty()) {
            finish(calls->pop_front());
        }
    }
    while (!sent_.empty()) {
        Call& call = sent_.pop_front();
        take_back(call);
        release(call);
        lost.push_back(call);
    }
}

}  // namespace xprtrdma::xprt
