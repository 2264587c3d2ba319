// The indexes of the calls that are not in flight.

#include "xprt/requester/call_queue.hpp"

namespace xprtrdma::xprt {
namespace {

/// Visits the calls that have joined `list` since it was last brought into an index, and marks
/// them. Calls join only at the ends, so the marked ones are one run in the middle.
template <typename Visit>
void each_newcomer(List<Call>& list, bool Call::Indexed::*mark, Visit visit) {
    const auto walk = [&](auto call, auto end) {
        for (; call != end && !(call->indexed.*mark); ++call) {
            call->indexed.*mark = true;
            visit(*call);
        }
    };
    walk(list.begin(), list.end());
    walk(list.rbegin(), list.rend());
}

}  // namespace

Call* CallQueue::most_urgent_waiting() noexcept {
    each_newcomer(waiting_, &Call::Indexed::by_deadline, [this](Call& call) {
        if (call.history.deadline != never) {
            by_deadline_.insert(call);
        }
    });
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

std::optional<std::uint32_t> CallQueue::user_of(Bytes memory) noexcept {
    try {
        index_memory();
        return by_memory_.user_of(memory);
    } catch (const std::bad_alloc&) {
        // The next search must not trust an index that is half made. This one looks at every call,
        // because the caller may be about to unmap the memory.
        by_memory_.clear();
        std::optional<std::uint32_t> user;
        for (List<Call>* list : {&waiting_, &done_}) {
            for (Call& call : *list) {
                call.indexed.by_memory = false;
                user = call.uses(memory) ? call.request.xid : user;
            }
        }
        return user;
    }
}

void CallQueue::index_memory() {
    for (List<Call>* list : {&waiting_, &done_}) {
        each_newcomer(*list, &Call::Indexed::by_memory, [this](const Call& call) {
            if (!call.abandoned) {
                by_memory_.insert(call.request);
            }
        });
    }
}

void CallQueue::unindex(Call& call) noexcept {
    if (call.indexed.by_deadline && call.history.deadline != never) {
        by_deadline_.erase(by_deadline_.iterator_to(call));
    }
    if (call.indexed.by_memory && !call.abandoned) {
        by_memory_.erase(call.request);
    }
    call.indexed = {};
}

}  // namespace xprtrdma::xprt
