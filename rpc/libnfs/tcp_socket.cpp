// The calls that libnfs writes to its own socket, and the replies that it reads.

#include "rpc/libnfs/tcp_socket.hpp"

#include <sys/socket.h>

#include "base/rpc_message.hpp"

namespace xprtrdma::libnfs {
namespace {

/// libnfs 4 and 5 take far less, and the replies that are checked have no payload.
constexpr std::size_t longest_collected = 16 * mib;

/// With its record mark, and no credential.
std::vector<std::byte> null_call(const CallHeader& refused) {
    std::vector<std::byte> record(44);
    std::byte* at = record.data();
    for (const std::uint32_t word : {last_fragment | 40, refused.xid, rpc_message::call,
                                     rpc_message::version, refused.program, refused.version}) {
        store32(std::exchange(at, at + 4), word);
    }
    return record;
}

msghdr message_of(const Scatter& bytes, std::vector<iovec>& parts) {
    parts.clear();
    bytes.append_to(parts);
    msghdr message{};
    message.msg_iov = parts.data();
    message.msg_iovlen = parts.size();
    return message;
}

ssize_t fail_with(int code) noexcept {
    errno = code;
    return -1;
}

}  // namespace

std::unique_lock<std::mutex> TcpSocket::lock() {
    fork_guard_.renew_if_inherited([this] {
        parents_ = true;
        watched_ = -1;
        if (thread_.release() != nullptr) {
            start_watching();
        }
    });
    return std::unique_lock(mutex_);
}

ssize_t TcpSocket::send(int fd, const Scatter& bytes) {
    const auto held = lock();
    if (parents_) {
        return fail_with(EPIPE);
    }
    if (stream_.unwritten == 0 && !admit(call_in(bytes))) {
        if (!standing_in_) {
            stream_.substitute = null_call(CallHeader(call_in(bytes)));
        }
        stream_.unwritten = record_size(bytes);
        stream_.discarding = true;
    }
    return stream_.discarding ? discard(fd, bytes) : write(fd, bytes);
}

/// Returns whether the call is to be sent. It may see a call more than once.
bool TcpSocket::admit(const Scatter& message) {
    Call call{.header = CallHeader(message), .admitted = {}};
    const auto known = calls_.find(call.header.xid);
    const Time now = options_.transport.hard ? Time() : rpc::Client::now();
    if (!options_.transport.hard) {
        call.deadline =
            known != calls_.end() ? known->second.deadline : now + options_.soft_limit();
    }
    try {
        filter_.admit(call.header, message, rpc::arguments_of(call.header, message), false,
                      call.admitted);
        // The reply may be to an earlier try, which covered no more than was written by then.
        if (known != calls_.end()) {
            call.admitted.commit_number = known->second.admitted.commit_number;
        }
        if (now >= call.deadline) {
            throw Error(ETIMEDOUT,
                        "the call timed out over TCP and may have run: the server did not answer "
                        "within timeo * (retrans + 1)");
        }
    } catch (const Error& error) {
        if (known == calls_.end() || known->second.refusal == 0) {
            report_failure(options_);
        }
        call.refusal = error.fault().code();
    }
    const bool refused = call.refusal != 0;
    if (refused && standing_in_) {
        give_failure(call.header, call.refusal);
        calls_.erase(call.header.xid);
        return false;
    }
    call.admitted.end_try(call.header.xid, !refused && !standing_in_);
    if (refused || call.deadline != never || !call.admitted.file.empty()) {
        calls_.insert_or_assign(call.header.xid, std::move(call));
    }
    return !refused && !standing_in_;
}

/// Writes the present call, and the whole ones after it up to one that is refused.
ssize_t TcpSocket::write(int fd, const Scatter& bytes) {
    const auto from = [&](std::size_t at) { return bytes.slice(at, bytes.length() - at); };
    std::size_t end = stream_.unwritten > 0 ? stream_.unwritten : record_size(bytes);
    std::size_t next = end;
    while (end < bytes.length() && record_size(from(end)) <= bytes.length() - end &&
           admit(call_in(from(end)))) {
        end += record_size(from(end));
    }
    const msghdr message = message_of(bytes.slice(0, std::min(end, bytes.length())), parts_);
    const ssize_t count = sendmsg(fd, &message, MSG_NOSIGNAL);
    if (count > 0) {
        while (next < static_cast<std::size_t>(count)) {
            next += record_size(from(next));
        }
        stream_.unwritten = next - static_cast<std::size_t>(count);
    }
    return count;
}

/// Takes a call that is not to be sent, once its substitute has been.
ssize_t TcpSocket::discard(int fd, const Scatter& bytes) {
    for (std::vector<std::byte>& rest = stream_.substitute; !rest.empty();) {
        const ssize_t count = ::send(fd, rest.data(), rest.size(), MSG_NOSIGNAL);
        if (count < 0) {
            return count;
        }
        rest.erase(rest.begin(), rest.begin() + count);
    }
    const std::size_t taken = std::min(stream_.unwritten, bytes.length());
    stream_.unwritten -= taken;
    stream_.discarding = stream_.unwritten > 0;
    return static_cast<ssize_t>(taken);
}

ssize_t TcpSocket::receive(int fd, const Scatter& room) {
    const auto held = lock();
    if (parents_) {
        return fail_with(EPIPE);
    }
    Stream& stream = stream_;
    while (ready_.empty() && stream.unread == 0) {
        if (standing_in_) {
            return std::exchange(stream.had_turn, true) ? 0 : fail_with(EAGAIN);
        }
        if (const ssize_t count = collect(fd); count <= 0) {
            return count;
        }
    }
    ssize_t count = 0;
    if (ready_.empty()) {
        msghdr message = message_of(room.slice(0, std::min(room.length(), stream.unread)), parts_);
        count = recvmsg(fd, &message, MSG_DONTWAIT);
        stream.unread -= static_cast<std::size_t>(std::max<ssize_t>(count, 0));
    } else {
        const std::size_t length = std::min(room.length(), ready_.size() - delivered_);
        room.slice(0, length).fill_from(&ready_[delivered_]);
        count = static_cast<ssize_t>(length);
        if (delivered_ += length; delivered_ == ready_.size()) {
            ready_.clear();
            delivered_ = 0;
        }
    }
    if (ready_.empty() && stream.unread == 0 && !stream.continues && stream.answered) {
        calls_.erase(stream.xid);
    }
    return count;
}

/// Reads more of a fragment's mark and XID, or of a reply that is needed whole. Once it has all of
/// either, it makes that ready. Returns what recv() does.
ssize_t TcpSocket::collect(int fd) {
    Stream& stream = stream_;
    std::vector<std::byte>& bytes = stream.collected;
    const auto await = [&](std::size_t more) {
        bytes.resize(bytes.size() + more);
        stream.missing = more;
    };
    if (stream.missing == 0) {
        stream.fragment = bytes.size();
        await(stream.continues ? mark_size : mark_size + 4);
    }
    const ssize_t count =
        recv(fd, &bytes[bytes.size() - stream.missing], stream.missing, MSG_DONTWAIT);
    stream.missing -= static_cast<std::size_t>(std::max<ssize_t>(count, 0));
    if (stream.missing > 0) {
        return count;
    }
    stream.answered = true;
    const std::uint32_t mark = load32(&bytes[stream.fragment]);
    const bool last = (mark & last_fragment) != 0;
    const std::size_t end = stream.fragment + mark_size + (mark & ~last_fragment);
    stream.xid = stream.continues ? stream.xid : load32(&bytes[mark_size]);
    const auto call = calls_.find(stream.xid);
    const bool checked =
        call != calls_.end() && (call->second.refusal != 0 || !call->second.admitted.file.empty());
    const bool whole = checked || whole_replies_;
    if (end < bytes.size() || (checked && !last) || (whole && end > longest_collected)) {
        throw Error(EPROTO,
                    "cannot check the server's reply to call %#x: it is too long, or is cut into "
                    "fragments",
                    stream.xid);
    }
    if (whole && end > bytes.size()) {
        await(end - bytes.size());
        return count;
    }
    stream.continues = !last;
    if (last || !whole) {
        stream.unread = end - bytes.size();
        ready_.swap(bytes);
    }
    if (checked) {
        check_reply(call->second);
    }
    return count;
}

/// Puts a failure in place of the reply that is ready, if its call is to fail.
void TcpSocket::check_reply(Call& call) {
    const rpc::nfs::Io& io = call.admitted.outline.io;
    try {
        const Bytes reply = Bytes(ready_).subspan(mark_size);
        if (const auto result = rpc::nfs::find_io_result(call.header.version, io.kind, reply);
            result && call.refusal == 0) {
            filter_.check_result(call.admitted, io.offset, *result);
        }
    } catch (const std::exception&) {
        report_failure(options_);
        call.refusal = EIO;
    }
    if (call.refusal != 0) {
        ready_.clear();
        give_failure(call.header, call.refusal);
    }
}

void TcpSocket::give_failure(const CallHeader& header, int code) {
    const FailureRecord record = failure_record(header, code);
    ready_.insert(ready_.end(), record.begin(), record.end());
}

}  // namespace xprtrdma::libnfs
