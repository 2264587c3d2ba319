// Staged calls, whose own threads do their slow work without the lock. In each such stretch the
// call is in no queue and on no connection, so nothing that befalls the transport can reach it. Its
// loans keep only their device.
//
//     with the lock                          without it
//     reserve()
//                                            Loans::prepare()
//     submit_prepared() ... Upper::resume()
//                                            Call::finish()
//     complete_finished(), Upper::complete()
//                                            the reply is decoded
//     release()
//
// A call skips each of the first two stretches if it has nothing to do there.

#include "xprt/requester/transport.hpp"

namespace xprtrdma::xprt {

bool Transport::reserve(Call& call) noexcept {
    const Request& request = call.request;
    // While memory is short, it goes to the calls in their order.
    const Path* const path = memory_wait_.active() ? nullptr : paths_.likeliest();
    if (path == nullptr || request.uses_dmabuf() ||
        !path->connection()->may_be_slow_to_send(request) ||
        memory_.registry().hold(request.message, request.destination, call.holds)) {
        return false;
    }
    path->connection()->reserve(call);
    return call.loans.device() != nullptr;
}

int Transport::submit_prepared(Call& call, bool more) noexcept {
    // The connection that it was prepared for may have ended meanwhile.
    if (std::ranges::any_of(paths(), [&](const Path& path) { return could_lend(path, call); })) {
        memory_.note_waiting(call.loans);
    } else {
        clear_loans(call);
    }
    const int refusal = submit(call, more);
    if (refusal != 0) {
        clear_loans(call);
    }
    return refusal;
}

/// Takes a call that has its reply out of the queue and off its connection.
XPRTRDMA_SIDE_PATH void Transport::detach(Call& call) noexcept {
    calls_.remove_done(call);
    note_answer(call);
    if (!call.has_reply_in_pool()) {
        call.copy_reply(call.copy);
    }
    call.connection->detach(call);
    call.awaits_thread() ? upper_.resume(call) : complete_detached(call);
}

void Transport::complete_finished(Call& call) noexcept {
    fence(call);
    complete_detached(call);
}

void Transport::complete_detached(Call& call) noexcept {
    call.read_reply(call.copy);
    upper_.complete(call);
    if (call.outcome.fault) {
        release(call);
    }
}

void Transport::release(Call& call) noexcept {
    if (call.loans.device() != nullptr) {
        clear_loans(call);
    }
    call.holds.release();
    upper_.recycle(call);
}

/// Makes a `finishing` call `done`.
void Transport::fence(Call& call) noexcept {
    if (!call.loans.unpin()) {
        // Once its connections have ended, the server has no way to that memory.
        for (Path& path : paths_.all()) {
            if (could_lend(path, call)) {
                disconnect_by_choice(path, "the device refused to deregister memory");
            }
        }
    }
    call.pass_fence();
}

/// For a call in the queue that is to end without a reply. Its thread does no more for it.
void Transport::unstage(Call& call) noexcept {
    if (call.state == Call::State::finishing) {
        fence(call);
    }
    memory_.clear(call.loans);
    call.request.staged = false;
}

XPRTRDMA_SIDE_PATH void Transport::clear_loans(Call& call) noexcept {
    memory_.clear(call.loans);
    memory_.release_obsolete();
    if (!processing_) {
        end_round();
    }
    if (memory_wait_.active()) {
        wakeup_.request();
    }
}

}  // namespace xprtrdma::xprt
