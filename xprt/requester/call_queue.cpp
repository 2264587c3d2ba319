#include "xprt/requester/call_queue.hpp"

namespace xprtrdma::xprt {

void CallQueue::grow_table() noexcept {
    grow_above_ *= 2;
    try {
        std::vector<Table::bucket_type> buckets(grow_above_);
        table_.rehash(Table::bucket_traits(buckets.data(), buckets.size()));
        buckets_.swap(buckets);
    } catch (const std::bad_alloc&) {
        // Without memory for more buckets the table still works, with longer chains.
    }
}

// Calls join the list only at its ends, so those that the index has seen are one run in the middle.
Call* CallQueue::most_urgent_waiting() noexcept {
    const auto index_newcomers = [this](auto call, auto end) {
        for (; call != end && !call->indexed; ++call) {
            index(*call);
        }
    };
    index_newcomers(waiting_.begin(), waiting_.end());
    index_newcomers(waiting_.rbegin(), waiting_.rend());
    return by_deadline_.empty() ? nullptr : &*by_deadline_.begin();
}

XPRTRDMA_SIDE_PATH Call* CallQueue::date_newcomers(const Timer& clock) noexcept {
    Call* first = nullptr;
    Time now = never;
    for (auto call = waiting_.rbegin();
         call != waiting_.rend() && call->history.waiting_since == never; ++call) {
        now = now == never ? clock.now() : now;
        call->history.waiting_since = now;
        first = &*call;
    }
    return first;
}

void CallQueue::rest(Call& call) noexcept {
    call.state = Call::State::resting;
    resting_.push_back(call);
    index(call);
}

void CallQueue::end_rest() noexcept {
    Call& call = take(resting_, resting_.front());
    call.state = Call::State::queued;
    waiting_.push_back(call);
}

void CallQueue::index(Call& call) noexcept {
    if (call.history.deadline != never) {
        by_deadline_.insert(call);
    }
    call.indexed = true;
}

void CallQueue::unindex(Call& call) noexcept {
    if (call.history.deadline != never) {
        by_deadline_.erase(by_deadline_.iterator_to(call));
    }
    call.indexed = false;
}

}  // namespace xprtrdma::xprt
