// A connection's set-up and teardown.

#include "xprt/requester/connection.hpp"

#include <cerrno>

#include "xprt/wire/private_data.hpp"

namespace xprtrdma::xprt {
namespace {

/// Enough for 128 calls of several keys each. With fewer, calls wait for completions.
constexpr std::uint32_t send_queue_size = 1024;
/// A header with one segment, and an NFS READ with AUTH_SYS.
constexpr std::uint32_t inline_data_size = 256;

}  // namespace

Connection::~Connection() {
    List<Call> none;
    close(none);
    if (header_pools_ != nullptr) {
        mr::DeviceMemory::give_back(*header_pools_);
    }
    // What it did get must not keep another path from connecting.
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
            failure = connect();
        }
        if (state_ == State::connecting && queue_pair_->state() == QueuePair::State::established) {
            failure = probe();
        }
        if (failure) {
            break_for(failure);
        } else if (queue_pair_->state() == QueuePair::State::broken) {
            note_broken_queue_pair();
        } else if (state_ == State::probing && sends_->retired(probe_fence_)) {
            finish_probe();
        }
    } catch (...) {
        broken_by().capture();
    }
}

// Makes only what must exist before the request is sent, since most attempts end here while a
// server is away.
mr::Failure Connection::connect() {
    const Settings& settings = common_.settings;
    device_ = &memory_.on(queue_pair_->share_protection_domain());
    header_pools_ = &device_->borrow_header_pools(settings.inline_size);

    const std::uint32_t extra_receives = settings.callback_slots + ReceiveRing::batch;
    const QueueSizes sizes =
        queue_pair_->create({send_queue_size, settings.slots + extra_receives, inline_data_size});
    if (sizes.send < max_requests_per_call || sizes.receive <= extra_receives) {
        throw Error(EOPNOTSUPP, "cannot use %s: its queues hold only %u and %u requests",
                    device_name(), sizes.send, sizes.receive);
    }
    slots_ = std::min(settings.slots, sizes.receive - extra_receives);
    receives_.emplace(*queue_pair_, sizes, header_pools_->receives, counters_);
    sends_.emplace(*queue_pair_, sizes, max_requests_per_call, header_pools_->sends, counters_);
    if (const mr::Failure failure = receives_->ensure(1 + common_.callback_credits)) {
        return failure;
    }
    receives_->take_staged();
    queue_pair_->flush();

    const mr::Strategy& strategy = device_->device().strategy();
    const PrivateData ours{mr::Lender::remote_invalidation(strategy, settings.memory),
                           settings.inline_size, settings.inline_size};
    queue_pair_->connect(ours.encode());
    state_ = State::connecting;
    return {};
}

/// Settles the thresholds, and lends one byte and takes it back, to see that the strategy works.
mr::Failure Connection::probe() {
    const Settings& settings = common_.settings;
    const std::optional<PrivateData> said = PrivateData::find(queue_pair_->peer_private_data());
    const PrivateData theirs =
        said.value_or(PrivateData{false, settings.peer_inline_size, settings.peer_inline_size});
    has_private_data_ = said.has_value();
    thresholds_ = {std::min(settings.inline_size, theirs.receive_size),
                   std::min(settings.inline_size, theirs.send_size)};

    lender_.emplace(domain(), device_->regions(), device_->device().strategy(), settings.memory,
                    counters_);
    if (const mr::Failure failure = sends_->provide()) {
        return failure;
    }
    // A strategy that keeps nothing pinned uses no queue pair, and the probe would cost a pin.
    if (device_->probed && device_->device().strategy().traits().backing == mr::Access::none) {
        state_ = State::ready;
        return {};
    }
    if (const mr::Failure failure = lender_->lend_buffer(probe_, 1, mr::Access::remote_write)) {
        return failure;
    }
    state_ = State::probing;
    lender_->post(probe_, *sends_);
    std::uint64_t uncounted = 0;
    if (lender_->unmap(probe_, *sends_, uncounted) == mr::Unmapped::refused) {
        throw Error(EIO, "cannot use %s: it refuses to deregister memory", device_name());
    }
    probe_fence_ = sends_->signal();
    return {};
}

void Connection::finish_probe() noexcept {
    lender_->take_back(probe_);
    probe_.return_buffer();
    memory_.server().choice().settle();
    device_->probed = true;
    state_ = State::ready;
}

void Connection::note_broken_queue_pair() noexcept {
    if (state_ == State::broken) {
        return;
    }
    using Reason = Disconnect::Reason;
    const Fault& fault = queue_pair_->fault();
    const QueuePair::Break kind = queue_pair_->break_kind();
    if (kind == QueuePair::Break::device_removed) {
        broken_by(Reason::device_removed) = fault;
    } else if (kind == QueuePair::Break::credentials_changed) {
        broken_by(Reason::credentials_changed) = fault;
    } else if (kind != QueuePair::Break::window_refused || state_ != State::probing) {
        broken_by() = fault;
    } else if (memory_.server().choice().fall_back(domain().protection_domain(), fault.text(),
                                                   broken_by())) {
        broken_by(Reason::strategy_changed) = fault;
    }
}

void Connection::break_for(const mr::Failure& failure) noexcept {
    using Reason = Disconnect::Reason;
    const Reason limit =
        failure.cause == mr::Failure::Cause::maxpinned ? Reason::maxpinned : Reason::locked_memory;
    domain().explain(failure, broken_by(failure.is_shortage() ? limit : Reason::failure));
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
