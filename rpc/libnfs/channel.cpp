// The side of a channel that libnfs sees: a byte stream.

#include "rpc/libnfs/channel.hpp"

#include "base/memlock.hpp"

namespace xprtrdma::libnfs {
namespace {

/// libnfs refuses to mount a server whose largest READ or WRITE is shorter than this.
constexpr std::size_t least_payload = 8 * kib;

/// The size of the record that `bytes` begins, with its mark; SIZE_MAX if that is incomplete.
/// libnfs never divides a call into fragments.
std::size_t record_size(const Scatter& bytes) noexcept {
    std::array<std::byte, mark_size> mark{};
    if (bytes.length() < mark.size()) {
        return SIZE_MAX;
    }
    bytes.slice(0, mark.size()).copy_to(mark.data());
    return mark.size() + (load32(mark.data()) & ~last_fragment);
}

rpc::Options suited_to_libnfs(rpc::Options options) {
    // Every lost call is handed back, whatever its program, and libnfs decides whether to resend
    // it.
    options.resend = true;
    std::size_t& max_payload = options.transport.memory.max_payload;
    if (max_payload < least_payload) {
        max_payload = least_payload;
        Log(options.transport.log)
            .say(Level::warning, "using maxpayload=8k, the least that libnfs can mount with");
    }
    return options;
}

}  // namespace

Channel::Channel(rpc::Options options) : options_(suited_to_libnfs(std::move(options))) {}

void Channel::report() const noexcept {
    rpc::last_error().capture();
    Log(options_.transport.log).say(Level::error, "%s", rpc::last_error().text());
}

void Channel::open(const std::string& server, int socket) {
    const std::lock_guard lock(mutex_);
    restart_if_inherited();
    if (shut_) {
        throw Error(ESHUTDOWN, "cannot connect: the context has been detached; make a new one");
    }
    if (!client_ || server != server_) {
        close_transport();
        client_ = rpc::Client::open(server.c_str(), options_, rpc::Client::Kind::shared);
        client_->dedicate_to_libnfs();
        open_client_ = client_.get();
        server_ = server;
        buffers_.bind(*client_, memlock_limit());
    }
    const CancelGuard no_cancel;
    if (!doorbell_) {
        doorbell_.emplace();
    }
    doorbell_->watch(client_->fd());
    doorbell_->replace_socket(socket);
    // A new connection starts at the edge of a record, in both directions.
    const rpc::Client::Use use(*client_);
    unfinished_.clear();
    end_replay();
}

void Channel::leave_socket() noexcept {
    if (doorbell_) {
        doorbell_->leave_socket();
    }
}

void Channel::hang_up() noexcept {
    leave_socket();
    if (inherited()) {
        return;
    }
    const CancelGuard no_cancel;
    const Lock lock(*this);
    end_replay();
    for (List<Pdu>* list : {&queued_, &in_transport_, &ready_, &parked_}) {
        while (!list->empty()) {
            retire(list->front());
        }
    }
    end_of_file_due_ = false;
}

void Channel::shut() noexcept {
    if (inherited()) {
        shut_ = true;
        return;
    }
    const CancelGuard no_cancel;
    const std::lock_guard lock(mutex_);
    shut_ = true;
    close_transport();
    submit_queued();
}

void Channel::close_transport() noexcept {
    const CancelGuard no_cancel;
    open_client_ = nullptr;
    if (doorbell_) {
        doorbell_->unwatch();
    }
    client_.reset();
    buffers_.unbind();
    for (Pdu& pdu : pdus_) {
        buffers_.unbind(pdu.buffer);
    }
}

std::size_t Channel::send(const Scatter& bytes, Duration timeout) {
    const CancelGuard no_cancel;
    const Lock lock(*this);
    std::size_t taken = 0;
    while (unfinished_.empty()) {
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
    submit_queued();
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
    if (const auto known = by_xid_.find(CallHeader(message).xid); known != by_xid_.end()) {
        // The message is in unfinished_, which is about to be reused, so it has to be copied.
        Hint& hint = known->second->hint;
        hint.state = std::min(hint.state, Hint::State::watching);
    }
    accept(message, timeout);
    unfinished_.clear();
    free_if_large(unfinished_);
    return size - before;
}

ssize_t Channel::receive(const Scatter& room) noexcept {
    const Lock lock(*this);
    if (replaying_ == nullptr) {
        const CancelGuard no_cancel;
        if (!start_replay()) {
            return report_no_reply();
        }
    }
    const std::size_t length = std::min(room.length(), replaying_->record.size() - replayed_);
    const std::size_t copied = replaying_->record.read(replayed_, room.slice(0, length));
    if (client_) {
        client_->count_copied(copied);
    }
    if (replaying_->header.numbered()) {
        gss_.expect_verifier(replaying_->header, replaying_->gss);
    }
    replayed_ += length;
    if (replayed_ == replaying_->record.size()) {
        end_replay();
    }
    return static_cast<ssize_t>(length);
}

/// What receive() returns when there is no reply to read.
ssize_t Channel::report_no_reply() noexcept {
    if (end_of_file_due_) {
        deliver_end_of_file();
        return 0;
    }
    doorbell_->rest();
    errno = EAGAIN;
    return -1;
}

void Channel::run_transport() noexcept {
    const Doorbell::Work work = doorbell_->take_work();
    if (work == Doorbell::Work::none) {
        return;
    }
    if (first_stale_ != never) {
        withdraw_stale(rpc::Client::now());
    }
    rpc::guarded_cancellable(
        [&] { work == Doorbell::Work::ready ? client_->process_readable() : client_->process(0); });
}

bool Channel::start_replay() noexcept {
    if (!end_of_file_due_ && client_) {
        if (ready_.empty()) {
            run_transport();
        }
        submit_queued();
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
