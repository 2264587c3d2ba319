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
}

void Connection::process(bool spinning) noexcept {
    take_completions(spinning);
    if (queue_pair_->state() == QueuePair::State::broken) [[unlikely]] {
        adopt_fault();
    } else if (state_ != State::ready) {
        set_up();
    } else if (!replied_.empty() || !unmapping_.empty()) {
        unmap_replied();
    }
}

void Connection::flush() noexcept {
    if (state_ != State::ready && state_ != State::probing) [[unlikely]] {
        return;
    }
    // A message that answers no call has used up a receive that a reply is counting on.
    if (!receives_->ensure(sent_.size() + common_.callback_credits)) [[unlikely]] {
        broken_by() = domain_->fault();
        return;
    }
    const bool receives = receives_->take_staged();
    if (sends_->take_staged() || receives) [[likely]] {
        queue_pair_->flush();
        if (queue_pair_->state() == QueuePair::State::broken) [[unlikely]] {
            adopt_fault();
        }
    }
}

void Connection::set_up() noexcept {
    try {
        if (state_ == State::resolving && queue_pair_->state() == QueuePair::State::resolved) {
            connect();
        }
        if (state_ == State::connecting && queue_pair_->state() == QueuePair::State::established) {
            probe();
        }
        if (state_ == State::probing && sends_->retired(probe_fence_)) {
            finish_probe();
        }
        if (queue_pair_->state() == QueuePair::State::broken) [[unlikely]] {
            adopt_fault();
        }
    } catch (...) {
        broken_by().capture();
    }
}

// Only what must exist before the request is made: while a server is away, most attempts end here.
void Connection::connect() {
    const Settings& settings = common_.settings;
    mr::ProtectionDomain& device = queue_pair_->protection_domain();
    strategy_ = &common_.choice.for_device(device);
    domain_ = common_.domains.on(device, *strategy_);

    const std::uint32_t extra_receives = settings.callback_slots + ReceiveRing::batch;
    const QueueSizes sizes =
        queue_pair_->create({send_queue_size, settings.slots + extra_receives, inline_data_size});
    if (sizes.send < max_requests_per_call || sizes.receive <= extra_receives) {
        throw Error(EOPNOTSUPP, "cannot use %s: its queues hold only %u and %u requests",
                    device.name(), sizes.send, sizes.receive);
    }
    slots_ = std::min(settings.slots, sizes.receive - extra_receives);
    receives_.emplace(*queue_pair_, sizes, *domain_, settings.inline_size, counters_);
    sends_.emplace(*queue_pair_, sizes, max_requests_per_call, *domain_, settings.inline_size,
                   counters_);
    if (!receives_->ensure(1 + common_.callback_credits)) {
        throw Error(domain_->fault());
    }
    receives_->take_staged();
    queue_pair_->flush();

    const PrivateData ours{mr::Lender::remote_invalidation(*strategy_, settings.memory),
                           settings.inline_size, settings.inline_size};
    queue_pair_->connect(ours.encode());
    state_ = State::connecting;
}

void Connection::probe() {
    const Settings& settings = common_.settings;
    const std::optional<PrivateData> said = PrivateData::find(queue_pair_->peer_private_data());
    const PrivateData theirs =
        said.value_or(PrivateData{false, settings.peer_inline_size, settings.peer_inline_size});
    has_private_data_ = said.has_value();
    thresholds_ = {std::min(settings.inline_size, theirs.receive_size),
                   std::min(settings.inline_size, theirs.send_size)};

    lender_.emplace(*domain_, *strategy_, settings.memory, counters_);
    if (!sends_->prepare() || !lender_->lend_buffer(probe_, 1, mr::Access::remote_write)) {
        throw Error(domain_->fault());
    }
    state_ = State::probing;
    lender_->post(probe_, *sends_);
    std::uint64_t uncounted = 0;
    if (lender_->unmap(probe_, *sends_, uncounted) == mr::Unmapped::refused) {
        throw Error(EIO, "cannot use %s: it refuses to deregister memory", device_name());
    }
    probe_fence_ = sends_->signal();
}

void Connection::finish_probe() noexcept {
    lender_->take_back(probe_);
    probe_.return_buffer();
    common_.choice.settle();
    common_.domains.restore(*domain_, common_.log);
    state_ = State::ready;
}

void Connection::adopt_fault() noexcept {
    if (state_ == State::broken) {
        return;
    }
    const Fault& cause = queue_pair_->fault();
    const bool strategy_failed = state_ == State::probing && cause.code() == EOPNOTSUPP;
    Fault& fault = broken_by();
    if (!strategy_failed) {
        fault = cause;
    } else if (common_.choice.retreat(queue_pair_->protection_domain(), cause.text(), fault)) {
        fault = cause;
        retreated_ = true;
    }
}

Fault& Connection::broken_by() noexcept {
    state_ = State::broken;
    return fault_;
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
        for (Call& call : *calls) {
            finish(calls->remove(call));
        }
    }
    for (Call& call : sent_) {
        take_back(call);
        release(call);
        lost.push_back(sent_.remove(call));
    }
}

}  // namespace xprtrdma::xprt
