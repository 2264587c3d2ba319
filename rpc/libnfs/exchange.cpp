#include "rpc/libnfs/exchange.hpp"

#include "base/rpc_message.hpp"

namespace xprtrdma::libnfs {
namespace {

constexpr std::uint32_t fsinfo3 = 19;

/// Below this, a READ is not worth keeping a whole buffer pinned for.
constexpr std::size_t large_read = 128 * kib;

std::uint64_t& copied(rpc::Client& client) noexcept {
    return client.transport().own_counters().copied_bytes;
}

}  // namespace

void Exchange::take_call(const Scatter& message, rpc::Client& client) {
    if (header.flavor == rpc_message::auth_tls) {
        throw Error(EPROTONOSUPPORT,
                    "cannot use TLS over RDMA: it needs a TCP connection; remove xprtsec=");
    }
    const std::size_t max_payload = client.options().transport.memory.max_payload;
    rpc::CallShape shape;
    client.bindings().describe(message, shape);
    std::size_t wanted = shape.result_requested ? shape.max_result : 0;
    const bool oversized = header.version == 4 && wanted > max_payload;

    message_.clear();
    if (hint.lent && !oversized) {
        message.each([&](Bytes piece) {
            message_.push_back(as_iovec(piece));
            return true;
        });
    } else {
        copy_call(message, client);
    }
    // libnfs asks an NFSv4 server for any length, and leaves it to the server to give less. The
    // READ ends its COMPOUND, and the count ends the READ.
    if (oversized && load32(&copy_[copy_.size() - 4]) == wanted) {
        wanted = max_payload;
        store32(&copy_[copy_.size() - 4], static_cast<std::uint32_t>(wanted));
    }
    choose_destination(std::min(wanted, max_payload), max_payload);
}

void Exchange::copy_call(const Scatter& message, rpc::Client& client) {
    copy_.clear();
    copy_.reserve(message.length());
    message.each([&](Bytes piece) {
        copy_.insert(copy_.end(), piece.begin(), piece.end());
        return true;
    });
    message_.push_back(as_iovec(copy_));
    copied(client) += copy_.size();
}

void Exchange::choose_destination(std::size_t length, std::size_t max_payload) {
    buffer_part_ = {};
    destination_ = hint.lent && length > 0 ? Scatter(hint.destination) : Scatter();
    if (destination_.length() >= length && destination_.parts().size() <= UIO_MAXIOV) {
        return;
    }
    if (buffer_.memory().empty()) {
        buffer_ = mr::Pages(max_payload);
    }
    buffer_part_ = as_iovec(buffer_.memory().first(length));
    destination_ = Scatter({&buffer_part_, 1});
}

void Exchange::pin(rpc::Client& client, std::size_t& allowance) noexcept {
    if (pinned_ || buffer_part_.iov_len < large_read || allowance < buffer_.memory().size()) {
        return;
    }
    try {
        client.transport().register_memory(buffer_.memory());
        allowance -= buffer_.memory().size();
        pinned_ = true;
    } catch (...) {
        // Each call then pins what it needs, or waits until it can.
        allowance = 0;
    }
}

void Exchange::renumber(GssSession& session, rpc::Client& client) {
    copied(client) += session.renumber(header, Scatter(message_), gss);
}

xprtrdma_call Exchange::call() const noexcept {
    const std::vector<iovec>& message = gss.message.empty() ? message_ : gss.message;
    xprtrdma_call call{};
    call.size = sizeof call;
    call.message = message.data();
    call.message_count = message.size();
    call.destination = destination_.parts().data();
    call.destination_count = destination_.parts().size();
    return call;
}

void Exchange::take_reply(const xprtrdma_reply& reply, rpc::Client& client) {
    const Bytes message(static_cast<const std::byte*>(reply.message), reply.length);
    const std::size_t split = reply.placed > 0 ? reply.position : message.size();
    // A READ3resok ends with count, eof and the data's length. libnfs believes the count.
    const bool withhold = hint.by_pointer && reply.placed > 0 &&
                          (header.version == 4 || load32(&message[split - 12]) == reply.placed);
    data_ = destination_.slice(0, withhold ? 0 : reply.placed);
    data_gone_ = false;
    withheld_ = withhold ? buffer_.memory().first(reply.placed) : MutableBytes();

    record_.resize(mark_size);
    record_.insert(record_.end(), message.data(), message.data() + split);
    data_at_ = record_.size();
    record_.resize(data_at_ + padded(data_.length()) - data_.length());
    record_.insert(record_.end(), message.data() + split, message.data() + message.size());
    copied(client) += message.size();
    if (withhold) {
        store32(&record_[data_at_ - 4], 0);
    }

    const bool succeeded =
        reply.results > 0 && (!header.plain() || reply.results + 4 > message.size() ||
                              load32(&message[reply.results]) == 0);
    if (!succeeded) {
        // libnfs 6 reads a data length even from a READ that failed. If there is none, it
        // reconnects and resends without end.
        record_.resize(record_.size() + 4);
    } else if (header.plain() && header.program == rpc::nfs::program && header.version == 3 &&
               header.procedure == fsinfo3) {
        limit_transfers(mark_size + reply.results, client.options().transport.memory.max_payload);
    }
    mark_record();
}

/// libnfs sizes its READs and WRITEs by FSINFO (RFC 1813 §3.3.19), so that must allow for the
/// transport's limit as well as the server's.
void Exchange::limit_transfers(std::size_t results, std::size_t max_payload) noexcept {
    constexpr std::size_t attributes_size = 84;
    if (results + 8 > record_.size()) {
        return;
    }
    const std::size_t rtmax =
        results + 8 + (load32(&record_[results + 4]) != 0 ? attributes_size : 0);
    // rtmax, rtpref, wtmax and wtpref.
    for (const std::size_t at : {rtmax, rtmax + 4, rtmax + 12, rtmax + 16}) {
        if (at + 4 <= record_.size() && load32(&record_[at]) > max_payload) {
            store32(&record_[at], static_cast<std::uint32_t>(max_payload));
        }
    }
}

// An NFS status is the one failure that libnfs passes on cleanly for every call. The zeros after
// it stand for the absent attributes of any NFSv3 procedure, or an empty tag and result array.
// Under privacy only the server can make results, so the failure is then one of RPC.
void Exchange::take_failure() noexcept {
    constexpr std::uint32_t nfserr_io = 5;
    const bool has_status = header.program == rpc::nfs::program && header.procedure != 0 &&
                            header.protection != Protection::privacy;
    data_ = {};
    withheld_ = {};
    record_.assign(failure_size, std::byte{0});
    data_at_ = record_.size();
    store32(&record_[4], header.xid);
    store32(&record_[8], rpc_message::reply);
    if (!has_status) {
        store32(&record_[24], rpc_message::system_err);
    } else if (header.protection == Protection::integrity) {
        // The results follow a length and the sequence number, and an empty checksum follows them.
        store32(&record_[28], failure_size - 36);
        store32(&record_[32], header.sequence);
        store32(&record_[36], nfserr_io);
    } else {
        store32(&record_[28], nfserr_io);
    }
    mark_record();
}

void Exchange::mark_record() noexcept {
    store32(record_.data(), last_fragment | static_cast<std::uint32_t>(record_size() - mark_size));
}

std::size_t Exchange::replay(std::size_t offset, const Scatter& room) const noexcept {
    const std::size_t data_end = data_at_ + data_.length();
    std::size_t moved = 0;
    room.each([&](MutableBytes target) {
        const auto give = [&](Bytes source) {
            // libnfs 6 reads the data into the very memory where the server has placed it.
            if (source.data() != target.data()) {
                std::memmove(target.data(), source.data(), source.size());
                moved += source.size();
            }
            target = target.subspan(source.size());
            offset += source.size();
            return true;
        };
        if (offset < data_at_) {
            give(Bytes(record_).subspan(offset, std::min(target.size(), data_at_ - offset)));
        }
        if (offset >= data_at_ && offset < data_end) {
            const std::size_t length = std::min(target.size(), data_end - offset);
            if (data_gone_) {
                // The call has ended, and libnfs is only skipping to the next record.
                target = target.subspan(length);
                offset += length;
            } else {
                data_.slice(offset - data_at_, length).each(give);
            }
        }
        if (!target.empty()) {
            give(Bytes(record_).subspan(offset - data_.length(), target.size()));
        }
        return true;
    });
    return moved;
}

void Exchange::end_loan() noexcept {
    hint.lent = false;
    data_gone_ = true;
}

}  // namespace xprtrdma::libnfs
