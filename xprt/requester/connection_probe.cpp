// How a new connection finds out whether its strategy works, before any call depends on that: it
// lends one byte and takes it back, without telling the server.

#include <cerrno>

#include "xprt/requester/connection.hpp"

namespace xprtrdma::xprt {
namespace {

/// Some devices bind a window only the first time.
constexpr int binds_in_probe = 2;

}  // namespace

mr::Failure Connection::start_probe() {
    lender_.emplace(*device_, strategy(), common_.settings.memory, offers_invalidation_, counters_);
    // Only windows depend on the queue pair, and the probe could cost a pin.
    if (device_->probed && !strategy().needs_trial()) {
        state_ = State::ready;
        return {};
    }
    state_ = State::probing;
    if (const mr::Failure failure = lender_->lend_buffer(probe_, 1, mr::Access::remote_write)) {
        return failure;
    }
    post_probe();
    return {};
}

void Connection::post_probe() {
    ++probe_maps_;
    mr::Lender::post(probe_, *sends_);
    if (mr::Lender::unmap(probe_, *sends_) == mr::Unmapped::refused) {
        throw Error(EIO, "cannot use %s: it refuses to deregister memory", device_name());
    }
    probe_fence_ = sends_->signal();
}

/// The probe's key has been revoked.
mr::Failure Connection::continue_probe() {
    if (strategy().needs_trial() && probe_maps_ < binds_in_probe) {
        const mr::Failure failure = lender_->map(probe_);
        if (!failure) {
            post_probe();
        }
        return failure;
    }
    lender_->take_back(probe_);
    probe_.return_buffer();
    if (!memory_.server().choice().settle(strategy())) {
        broken_by(Disconnect::Reason::strategy_changed)
            .set(ECONNRESET, "a clone has fallen back to strategy bounce");
        return {};
    }
    device_->probed = true;
    state_ = State::ready;
    return {};
}

// A bad bind can show as an error, a flush, a disconnection or silence. The last three can also
// have other causes, but `bounce` works wherever `frwr` does, so a wrong guess costs only speed.
void Connection::fail(const Fault& fault) noexcept {
    if (state_ != State::probing || device_->probed || !strategy().needs_trial()) {
        broken_by() = fault;
    } else if (memory_.server().choice().fall_back()) {
        log_.say(Level::warning, "using strategy bounce, because frwr failed its test on %s: %s",
                 device_name(), fault.text());
        broken_by(Disconnect::Reason::strategy_changed) = fault;
    } else if (queue_pair_->break_kind() == QueuePair::Break::window_refused) {
        broken_by().set(EOPNOTSUPP, "cannot use strategy frwr on %s: %s", device_name(),
                        fault.text());
    } else {
        broken_by().set(fault.code(),
                        "%s; frwr was being tested on %s, so if this repeats, use strategy=fmr",
                        fault.text(), device_name());
    }
}

}  // namespace xprtrdma::xprt
