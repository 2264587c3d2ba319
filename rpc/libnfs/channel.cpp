// The side of a channel that libnfs sees: a byte stream.

#include "rpc/libnfs/channel.hpp"

namespace xprtrdma::libnfs {

void Channel::open(const ServerAddresses& server, int socket, int reconnects) {
    const auto held = lock();
    if (shut_) {
        throw Error(ESHUTDOWN, "cannot connect: the context has been detached; make a new one");
    }
    if (std::exchange(out_of_reconnects_, false)) {
        // libnfs 8 would try again after ECONNRESET, or any other errno that a network may cause.
        throw Error(ENOTCONN,
                    "cannot reconnect: autoreconnect=%d attempts have failed; leave it out to keep "
                    "trying",
                    reconnects);
    }
    if (!notifier_) {
        notifier_.emplace();
    }
    if (!client_ || server.all() != addresses_) {
        close_transport();
        client_ = rpc::Client::open(server.host().c_str(), options_, rpc::Client::Kind::shared);
        client_->dedicate_to_libnfs();
        open_client_ = client_.get();
        addresses_ = server.all();
        buffers_.bind(*client_, rpc::Client::locked_memory());
    }
    const CancelGuard no_cancel;
    const rpc::Client::Use use(*client_);
    notifier_->watch(*client_);
    notifier_->replace_socket(socket);
    // A new connection starts at the edge of a record, in both directions.
    unfinished_.clear();
    end_replay();
    reconnects_ = reconnects;
    earlier_failures_ = failures();
}

void Channel::leave_socket() noexcept {
    if (notifier_) {
        notifier_->leave_socket();
    }
}

void Channel::hang_up() noexcept {
    leave_socket();
    if (inherited()) {
        return;
    }
    const CancelGuard no_cancel;
    const auto held = lock();
    end_replay();
    for (List<Pdu>* list : {&queued_, &in_transport_, &ready_, &parked_}) {
        while (!list->empty()) {
            retire(list->front());
        }
    }
    end_of_file_due_ = out_of_reconnects_ = false;
}

void Channel::shut() noexcept {
    if (inherited()) {
        shut_ = true;
        return;
    }
    const CancelGuard no_cancel;
    const std::lock_guard held(mutex_);
    shut_ = true;
    close_transport();
    submit_queued();
}

void Channel::close_transport() noexcept {
    const CancelGuard no_cancel;
    open_client_ = nullptr;
    if (notifier_ && notifier_->watching()) {
        const rpc::Client::Use use(*client_, std::nothrow);
        notifier_->unwatch();
    }
    client_.reset();
    buffers_.unbind();
    for (Pdu& pdu : pdus_) {
        buffers_.unbind(pdu.buffer);
    }
}

XPRTRDMA_FAST_PATH std::size_t Channel::send(const Scatter& bytes, Duration timeout, bool more) {
    const CancelGuard no_cancel;
    const auto held = lock();
    if (out_of_reconnects_) {
        throw Error(EPIPE, "the connection was lost, and autoreconnect=%d allows no other",
                    reconnects_);
    }
    std::size_t taken = 0;
    while (unfinished_.empty() && taken < bytes.length()) {
        const Scatter rest = bytes.slice(taken, bytes.length() - taken);
        const std::size_t size = record_size(rest);
        if (size > rest.length()) {
            break;
        }
        accept(rest.slice(mark_size, size - mark_size), timeout);
        taken += size;
    }
    // An incomplete record after whole ones is left to libnfs's next write, which may hold all of
    // it.
    if (taken == 0) {
        taken = send_piecemeal(bytes, timeout);
    }
    // Calls that libnfs writes in one rpc_service are posted together: after the last of them, or
    // when it has read the replies whose callbacks make them.
    if (!more && !notifier_->will_read_again(!ready_.empty())) {
        submit_queued();
    }
    notifier_->on_written();
    return taken;
}

/// Collects a call that has more parts than libnfs gives to one writev.
std::size_t Channel::send_piecemeal(const Scatter& bytes, Duration timeout) {
    const std::size_t before = unfinished_.size();
    unfinished_.resize(before + bytes.length());
    bytes.copy_to(unfinished_.data() + before);
    const iovec part = as_iovec(unfinished_);
    const Scatter collected({&part, 1});
    const std::size_t size = record_size(collected);
    if (size > collected.length()) {
        return bytes.length();
    }
    const Scatter message = collected.slice(mark_size, size - mark_size);
    if (Pdu* const known = by_xid_.find(CallHeader(message).xid)) {
        // The message is in unfinished_, which is about to be reused, so it has to be copied.
        Hint& hint = known->hint;
        hint.state = std::min(hint.state, Hint::State::watching);
    }
    accept(message, timeout);
    unfinished_.clear();
    free_if_large(unfinished_);
    return size - before;
}

XPRTRDMA_FAST_PATH ssize_t Channel::receive(const Scatter& room) noexcept {
    const auto held = lock();
    if (replaying_ == nullptr) {
        const CancelGuard no_cancel;
        if (!start_replay()) {
            return report_no_reply();
        }
    }
    const std::size_t length = std::min(room.length(), replaying_->record.size() - replayed_);
    copied_ += replaying_->record.read(replayed_, room.slice(0, length));
    if (replaying_->header.numbered()) {
        gss_.expect_verifier(replaying_->header, replaying_->gss);
    }
    replayed_ += length;
    if (replayed_ == replaying_->record.size()) {
        // Without hints, libnfs may have given up on the other calls without our knowing.
        const bool more = !in_transport_.empty() && replaying_->hint.state != Hint::State::none;
        end_replay();
        if (ready_.empty()) {
            finish_reading(more);
        }
    }
    return static_cast<ssize_t>(length);
}

/// libnfs has read the last reply. `more` says whether it is sure to expect another.
XPRTRDMA_SIDE_PATH void Channel::finish_reading(bool more) noexcept {
    const CancelGuard no_cancel;
    if (client_) {
        const rpc::Client::Use use(*client_, std::nothrow);
        client_->count_copied(std::exchange(copied_, 0));
    }
    if (!end_of_file_due_) {
        notifier_->on_replies_read(more);
    }
    if (!notifier_->will_read_again(false)) {
        submit_queued();
    }
}

/// What receive() returns when there is no reply to read.
XPRTRDMA_SIDE_PATH ssize_t Channel::report_no_reply() noexcept {
    if (end_of_file_due_ || out_of_reconnects_) {
        deliver_end_of_file();
        return 0;
    }
    notifier_->on_nothing_read(!in_transport_.empty());
    errno = EAGAIN;
    return -1;
}

void Channel::run_transport() noexcept {
    const rpc::Client::Use use(*client_, std::nothrow);
    withdraw_stale();
    rpc::guarded_cancellable([this] { notifier_->run_transport(); });
    if (reconnects_ >= 0) {
        rpc::guarded([this] { check_reconnects(); });
    }
}

/// The count that libnfs's autoreconnect limits.
std::uint64_t Channel::failures() const {
    const Counters counters = client_->counters(XPRTRDMA_ALL);
    return reconnects_ == 0 ? counters.connections_lost : counters.connect_failures;
}

// The transport reconnects for ever. A program that has set a limit is told when that is reached,
// as it would be over TCP, whether or not it has a call to lose.
void Channel::check_reconnects() {
    if (reconnects_ > 0 && client_->status(XPRTRDMA_ALL).connected > 0) {
        earlier_failures_ = failures();
    } else if (failures() - earlier_failures_ >= static_cast<unsigned>(std::max(reconnects_, 1))) {
        out_of_reconnects_ = true;
        while (!in_transport_.empty()) {
            recall(in_transport_.front());
        }
        notifier_->notify();
    }
}

bool Channel::start_replay() noexcept {
    if (ready_.empty() && !end_of_file_due_ && !out_of_reconnects_) {
        // The calls of the last callbacks go first, and then those that a reply has made room for.
        submit_queued();
        if (client_) {
            run_transport();
            submit_queued();
        }
    }
    if (ready_.empty()) {
        return false;
    }
    replaying_ = &ready_.front();
    replayed_ = 0;
    apply(*replaying_, PduEvent::begin_read);
    return true;
}

void Channel::end_replay() noexcept {
    Pdu* const pdu = std::exchange(replaying_, nullptr);
    if (pdu == nullptr) {
        return;
    }
    apply(*pdu, PduEvent::end_read);
    if (pdu->state == PduState::idle) {
        retire(*pdu);
    }
}

void Channel::deliver_end_of_file() noexcept {
    end_of_file_due_ = false;
    for (List<Pdu>* list : {&queued_, &in_transport_}) {
        for (auto next = list->begin(); next != list->end();) {
            apply(*next++, PduEvent::end_of_file);
        }
    }
}

}  // namespace xprtrdma::libnfs
