// The data path of a VerbsQueuePair: posting and completions.

#include "xprt/verbs/queue_pair.hpp"

#include <algorithm>
#include <cerrno>

#include "xprt/verbs/faults.hpp"

namespace xprtrdma::xprt::verbs {

void VerbsQueuePair::flush() noexcept {
    if (!queues_) {
        return;
    }
    if (state() == State::broken) {
        requests().discard();
    } else if (const auto refusal = queues_->post(); refusal.code != 0) {
        post_failed(refusal);
    }
}

void VerbsQueuePair::check_can_post() noexcept {
    if (device().posts_through_kernel() && device().check_credentials_changed()) {
        broken(Sign::cause);
    }
}

std::size_t VerbsQueuePair::poll(std::span<Completion> out, bool spinning) noexcept {
    if (id_ && id_->fired()) {
        read_events();
    }
    if (!queues_) {
        pending_ = false;
        return 0;
    }
    device_events_->poll();
    if (spinning) {
        queues_->completions().report_until_rearmed();
    } else if (queues_->completions().fired()) {
        if (!queues_->completions().rearm()) {
            device_removed();
        }
        pending_ = true;
    }
    if (!spinning && !pending_) {
        return 0;
    }
    const std::size_t count = collect(out);
    pending_ = count == out.size();
    return count;
}

std::size_t VerbsQueuePair::collect(std::span<Completion> out) noexcept {
    CompletionQueue& queue = queues_->completions();
    std::size_t count = 0;
    while (count < out.size()) {
        const std::size_t most = std::min(out.size() - count, CompletionQueue::batch);
        const std::span<const ibv_wc> taken = queue.take(most);
        for (const ibv_wc& done : taken) {
            if (done.status != IBV_WC_SUCCESS) {
                completion_failed(done);
            } else if (done.opcode == IBV_WC_RECV) {
                const bool invalidated = (done.wc_flags & invalidation_flags_) != 0;
                out[count++] = {.queue = Completion::Queue::receive,
                                .invalidated = invalidated,
                                .key = invalidated ? done.invalidated_rkey : 0,
                                .length = done.byte_len};
            } else {
                out[count++] = {.id = done.wr_id & ~window_request};
            }
        }
        if (taken.size() < most) {
            break;
        }
    }
    if (queue.failed()) {
        if (Fault* fault = broken(Sign::cause)) {
            fault->set(EIO, "cannot read completions from %s; check the kernel log",
                       device().name());
        }
    }
    return count;
}

void VerbsQueuePair::post_failed(WorkRequests::Refusal refusal) noexcept {
    // A driver may refuse requests because the connection has failed, and a completion says why.
    Fault* fault =
        refusal.window ? broken(Sign::cause, Break::window_refused) : broken(Sign::hang_up);
    if (fault != nullptr && refusal.window) {
        window_refused(*fault, device().name(), describe(refusal.code));
    } else if (fault != nullptr) {
        fault->set(refusal.code, "cannot post work for %s on %s: %s; check the kernel log",
                   peer_text_.c_str(), device().name(), describe(refusal.code));
    }
}

void VerbsQueuePair::completion_failed(const ibv_wc& failed) noexcept {
    if (failed.status != IBV_WC_WR_FLUSH_ERR) {
        const Break kind = is_window_failure(failed) ? Break::window_refused : Break::connection;
        if (Fault* fault = broken(Sign::cause, kind)) {
            request_failed(*fault, failed, device().name(), peer_text_.c_str());
        }
    } else if (state() == State::connecting) {
        // A failed connect flushes the receives, and the event that says why is sure to follow.
        flushed_early_ = true;
    } else {
        flushed();
    }
}

void VerbsQueuePair::flushed() noexcept {
    if (Fault* fault = broken(Sign::flush)) {
        fault->set(ECONNRESET, "connection to %s on %s was lost; check the link and the peer's log",
                   peer_text_.c_str(), device().name());
    }
}

}  // namespace xprtrdma::xprt::verbs
