// The data path of a VerbsQueuePair: posting and completions.

#include "xprt/verbs/queue_pair.hpp"

#include <algorithm>
#include <cerrno>

#include "xprt/verbs/faults.hpp"

namespace xprtrdma::xprt::verbs {

void VerbsQueuePair::flush() noexcept {
    if (!queues_) [[unlikely]] {
        return;
    }
    if (state() == State::broken) [[unlikely]] {
        requests().discard();
    } else if (const auto refusal = requests().post(queues_->qp()); refusal.code != 0) {
        post_failed(refusal);
    }
}

std::size_t VerbsQueuePair::poll(std::span<Completion> out, bool spinning) noexcept {
    if (id_.fired()) [[unlikely]] {
        read_events();
    }
    if (!queues_) [[unlikely]] {
        pending_ = false;
        return 0;
    }
    if (spinning) {
        queues_->completions().report_until_rearmed();
    } else if (queues_->completions().fired()) {
        if (!queues_->completions().rearm()) [[unlikely]] {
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
            if (done.status != IBV_WC_SUCCESS) [[unlikely]] {
                completion_failed(done);
            } else if ((done.opcode & IBV_WC_RECV) != 0) {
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
    if (queue.failed()) [[unlikely]] {
        if (Fault* fault = broken(Sign::cause)) {
            fault->set(EIO, "cannot read completions from %s; check the kernel log",
                       device_->name());
        }
    }
    return count;
}

void VerbsQueuePair::post_failed(WorkRequests::Refusal refusal) noexcept {
    // A driver may refuse requests because the connection has failed, and a completion says why.
    Fault* fault = broken(refusal.window ? Sign::cause : Sign::hang_up);
    if (fault != nullptr && refusal.window) {
        window_refused(*fault, device_->name(), describe(refusal.code));
    } else if (fault != nullptr) {
        fault->set(refusal.code, "cannot post work for %s on %s: %s; check the kernel log",
                   peer_text_.c_str(), device_->name(), describe(refusal.code));
    }
}

void VerbsQueuePair::completion_failed(const ibv_wc& failed) noexcept {
    if (failed.status != IBV_WC_WR_FLUSH_ERR) {
        if (Fault* fault = broken(Sign::cause)) {
            request_failed(*fault, failed, device_->name(), peer_text_.c_str());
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
                   peer_text_.c_str(), device_->name());
    }
}

}  // namespace xprtrdma::xprt::verbs
