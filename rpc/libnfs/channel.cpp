// The side of a channel that libnfs sees: a byte stream.

#include "rpc/libnfs/channel.hpp"

#include "base/memlock.hpp"

namespace xprtrdma::libnfs {
namespace {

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

rpc::Options options_from(const char* text) {
    rpc::Options options = rpc::parse_options(text);
    // Every lost call goes back to libnfs, which has its own say on resending.
    options.resend = true;
    return options;
}

/// Buffers that stay pinned must leave most of either limit to the transport.
std::size_t pin_allowance(const rpc::Options& options) noexcept {
    return std::min<std::size_t>(memlock_limit(), options.transport.memory.max_pinned) / 4;
}

}  // namespace

Channel::Channel(const char* options) : options_(options_from(options)) {}

void Channel::report() const noexcept {
    rpc::last_error().capture();
    Log(options_.transport.log).say(Level::error, "%s", rpc::last_error().text());
}

int Channel::open(const std::string& server) {
    const std::lock_guard lock(mutex_);
    if (shut_) {
        throw Error(ESHUTDOWN, "cannot connect: the context has been detached; make a new one");
    }
    if (!client_ || server != server_) {
        close_transport();
        client_ = rpc::Client::open(server.c_str(), options_, rpc::Client::Threads::many);
        server_ = server;
        pin_allowance_ = pin_allowance(options_);
    }
    if (!bell_) {
        birthplace_.emplace();
        bell_.emplace();
    }
    if (!waker_) {
        waker_.emplace(client_->fd(), *bell_);
    }
    // A new connection starts at the edge of a record, in both directions.
    const rpc::Client::Use use(*client_);
    unfinished_.clear();
    end_replay();
    return bell_->fd();
}

rpc::Client* Channel::client() noexcept {
    const std::lock_guard lock(mutex_);
    return client_.get();
}

void Channel::hang_up() noexcept {
    const Lock lock(*this);
    end_replay();
    for (List<Exchange>* list : {&waiting_, &submitted_, &ready_, &parked_}) {
        while (!list->empty()) {
            retire(list->front());
        }
    }
    lost_ = false;
}

void Channel::shut() noexcept {
    const std::lock_guard lock(mutex_);
    shut_ = true;
    close_transport();
    submit_waiting();
}

void Channel::close_transport() noexcept {
    waker_.reset();
    client_.reset();
    for (Exchange& exchange : exchanges_) {
        exchange.unpinned();
    }
}

std::size_t Channel::send(const Scatter& bytes, Duration timeout) {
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
    // After a whole record, libnfs offers the next one again, with more room for its parts.
    if (taken == 0) {
        taken = send_piecemeal(bytes, timeout);
    }
    submit_waiting();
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
        // These bytes are ours, and will not last as the hint promises.
        known->second->hint.lent = false;
    }
    accept(message, timeout);
    unfinished_.clear();
    return size - before;
}

ssize_t Channel::receive(const Scatter& room) noexcept {
    const Lock lock(*this);
    if (replaying_ == nullptr && !start_replay()) {
        if (std::exchange(lost_, false)) {
            for (Exchange& exchange : exchanges_) {
                exchange.awaited = false;
            }
            return 0;
        }
        bell_->clear();
        if (waker_) {
            waker_->arm();
        }
        errno = EAGAIN;
        return -1;
    }
    const std::size_t length = std::min(room.length(), replaying_->record_size() - replayed_);
    const std::size_t copied = replaying_->replay(replayed_, room.slice(0, length));
    if (client_) {
        client_->transport().own_counters().copied_bytes += copied;
    }
    if (replaying_->header.numbered()) {
        gss_.expect_verifier(replaying_->header, replaying_->gss);
    }
    replayed_ += length;
    if (replayed_ == replaying_->record_size()) {
        end_replay();
    }
    return static_cast<ssize_t>(length);
}

bool Channel::start_replay() noexcept {
    if (ready_.empty() && !lost_ && client_) {
        withdraw_stale(client_->now());
        rpc::guarded([&] { client_->process(0); });
        submit_waiting();
    }
    if (ready_.empty()) {
        return false;
    }
    replaying_ = &ready_.front();
    replaying_->awaited = false;
    replayed_ = 0;
    move(*replaying_, nullptr);
    return true;
}

void Channel::end_replay() noexcept {
    Exchange* const exchange = std::exchange(replaying_, nullptr);
    if (exchange == nullptr) {
        return;
    }
    // libnfs discards the reply to a call that it is about to resend, as it did this one meanwhile.
    if (exchange->awaited) {
        offer(*exchange);
    } else {
        retire(*exchange);
    }
}

}  // namespace xprtrdma::libnfs
