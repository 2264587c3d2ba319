// The calls that libnfs writes to its own socket, and the replies that it reads.

#include "rpc/libnfs/tcp_socket.hpp"

#include <sys/socket.h>

#include "base/rpc_message.hpp"

namespace xprtrdma::libnfs {
namespace {

/// The reply to a NULL, a WRITE or a COMMIT is far shorter.
constexpr std::size_t longest_checked_reply = 64 * kib;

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
        // The rest of a call is the parent's to write.
        if (stream_.unwritten > 0) {
            stream_ = {};
            throw Error(EPIPE, "the parent process was half way through a call on this socket");
        }
        if (thread_.release() != nullptr) {
            start_watching();
        }
    });
    return std::unique_lock(mutex_);
}

ssize_t TcpSocket::send(int fd, const Scatter& bytes) {
    const auto held = lock();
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
    Stream& stream = stream_;
    while (stream.ready.empty() && stream.unread == 0) {
        if (standing_in_) {
            return std::exchange(stream.had_turn, true) ? 0 : fail_with(EAGAIN);
        }
        if (const ssize_t count = collect(fd); count <= 0) {
            return count;
        }
    }
    ssize_t count = 0;
    if (stream.ready.empty()) {
        msghdr message = message_of(room.slice(0, std::min(room.length(), stream.unread)), parts_);
        count = recvmsg(fd, &message, MSG_DONTWAIT);
        stream.unread -= static_cast<std::size_t>(std::max<ssize_t>(count, 0));
    } else {
        count = static_cast<ssize_t>(std::min(room.length(), stream.ready.size()));
        room.slice(0, static_cast<std::size_t>(count)).fill_from(stream.ready.data());
        stream.ready.erase(stream.ready.begin(), stream.ready.begin() + count);
    }
    if (stream.ready.empty() && stream.unread == 0 && !stream.continues && !standing_in_) {
        calls_.erase(stream.xid);
    }
    return count;
}

/// Reads more of a fragment's mark and XID, or of a reply that has to be checked. Once it has all
/// of either, it makes that ready. Returns what recv() does.
ssize_t TcpSocket::collect(int fd) {
    Stream& stream = stream_;
    std::vector<std::byte>& bytes = stream.collected;
    const std::size_t head = stream.continues ? mark_size : mark_size + 4;
    const auto size = [&] { return mark_size + (load32(bytes.data()) & ~last_fragment); };
    const std::size_t had = bytes.size();
    bytes.resize(had < head ? head : size());
    const ssize_t count =
        undo_if_unwound([&] { return recv(fd, &bytes[had], bytes.size() - had, MSG_DONTWAIT); },
                        [&] { bytes.resize(had); });
    bytes.resize(had + static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    if (count <= 0 || bytes.size() < head) {
        return count;
    }
    stream.answered = true;
    const bool last = (load32(bytes.data()) & last_fragment) != 0;
    stream.xid = stream.continues ? stream.xid : load32(&bytes[mark_size]);
    const auto call = calls_.find(stream.xid);
    const bool checked =
        call != calls_.end() && (call->second.refusal != 0 || !call->second.admitted.file.empty());
    if (size() < head || (checked && (!last || size() > longest_checked_reply))) {
        throw Error(EPROTO, "cannot check the server's reply to call %#x: it is cut into fragments",
                    stream.xid);
    }
    if (checked && bytes.size() < size()) {
        return count;
    }
    stream.continues = !last;
    stream.unread = size() - bytes.size();
    stream.ready.swap(bytes);
    if (checked) {
        check_reply(call->second);
    }
    return count;
}

/// Puts a failure in place of the reply that is ready, if its call is to fail.
void TcpSocket::check_reply(Call& call) {
    const rpc::nfs::Io& io = call.admitted.outline.io;
    try {
        const Bytes reply = Bytes(stream_.ready).subspan(mark_size);
        if (const auto result = rpc::nfs::find_io_result(call.header.version, io.kind, reply);
            result && call.refusal == 0) {
            filter_.check_result(call.admitted, io.offset, *result);
        }
    } catch (const std::exception&) {
        report_failure(options_);
        call.refusal = EIO;
    }
    if (call.refusal != 0) {
        stream_.ready.clear();
        give_failure(call.header, call.refusal);
    }
}

void TcpSocket::give_failure(const CallHeader& header, int code) {
    const FailureRecord record = failure_record(header, code);
    stream_.ready.insert(stream_.ready.end(), record.begin(), record.end());
}

}  // namespace xprtrdma::libnfs
