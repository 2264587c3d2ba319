// How a channel goes on in a child process.

#include "rpc/libnfs/channel.hpp"

namespace xprtrdma::libnfs {

bool Channel::after_fork() noexcept {
    torn_ = torn_ || !std::unique_lock(mutex_, std::try_to_lock).owns_lock();
    // libnfs stops half way through a reply only if it has given up on the call.
    torn_ = torn_ || (replaying_ != nullptr && replaying_->hint.state != Hint::State::none &&
                      !replaying_->admitted.only_reads());
    if (notifier_) {
        notifier_->after_fork();
    }
    return !torn_;
}

void Channel::renew() noexcept {
    fork_guard_.renew_if_inherited([this] { restart_in_child(); });
}

void Channel::restart_in_child() noexcept {
    if (!notifier_) {
        return;  // It has never been open.
    }
    try {
        if (client_ && !shut_) {
            client_->connect_anew_if_inherited();
            notifier_->watch(*client_);
        }
    } catch (...) {
        report_failure(options_);
    }
    earlier_failures_ = 0;
    // The replies to these go to the parent.
    while (!in_transport_.empty()) {
        Pdu& pdu = in_transport_.front();
        pdu.history.lost = pdu.history.lost || pdu.pending.sent();
        pdu.admitted.end_try(pdu.header.xid, pdu.pending.sent());
        lose(pdu);
    }
    for (List<Pdu>* list : {&ready_, &parked_}) {
        for (Pdu& pdu : *list) {
            if (pdu.state != PduState::lost &&
                rpc::guarded([&] { filter_.check_owner(pdu.header.xid, pdu.admitted); }) < 0) {
                // libnfs would act on a reply that has come already.
                fail(pdu);
            } else if (pdu.state == PduState::lost && !pdu.buffer.empty() &&
                       pdu.admitted.slot == nullptr) {
                // The buffer is abandoned below, with the spares. A call in a session cannot start
                // again, because its sequence ID is that of a later piece.
                buffers_.give_back(pdu.buffer);
                pdu.start_again();
            }
        }
    }
    if (notifier_->watching()) {
        buffers_.abandon_spares();
        buffers_.bind(*client_, rpc::Client::locked_memory());
    } else {
        // The application may still have a pointer to the client. libnfs's next connect makes
        // another.
        std::ignore = client_.release();
        close_transport();
    }
}

}  // namespace xprtrdma::libnfs
