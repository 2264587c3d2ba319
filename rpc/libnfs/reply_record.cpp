#include "rpc/libnfs/reply_record.hpp"

#include "base/rpc_message.hpp"
#include "rpc/binding/nfs/nfs.hpp"

namespace xprtrdma::libnfs {
namespace {

constexpr std::uint32_t fsinfo3 = 19;

}  // namespace

void ReplyRecord::assign(const CallHeader& call, const xprtrdma_reply& reply, const Scatter& data,
                         std::size_t max_payload) {
    const Bytes message(static_cast<const std::byte*>(reply.message), reply.length);
    const std::size_t split = reply.placed > 0 ? reply.position : message.size();
    const bool succeeded =
        reply.results > 0 && (!call.plain() || reply.results + 4 > message.size() ||
                              load32(&message[reply.results]) == 0);
    data_ = data;
    data_length_ = data.length();

    reply_.resize(mark_size);
    reply_.insert(reply_.end(), message.data(), message.data() + split);
    data_at_ = reply_.size();
    reply_.resize(data_at_ + padded(data_length_) - data_length_);
    reply_.insert(reply_.end(), message.data() + split, message.data() + message.size());
    if (!succeeded) {
        // libnfs 6 reads a data length even from a READ that failed. If there is none, it
        // reconnects and resends without end.
        reply_.resize(reply_.size() + 4);
    }
    bytes_ = reply_;

    store32(bytes_.data(), last_fragment | static_cast<std::uint32_t>(size() - mark_size));
    if (reply.placed > 0) {
        store32(&bytes_[data_at_ - 4], static_cast<std::uint32_t>(data_length_));
    }
    if (succeeded && call.plain() && call.program == rpc::nfs::program && call.version == 3 &&
        call.procedure == fsinfo3) {
        limit_transfers(mark_size + reply.results, max_payload);
    }
}

/// libnfs sizes its READs and WRITEs by FSINFO (RFC 1813 §3.3.19), so that must allow for the
/// transport's limit as well as the server's.
void ReplyRecord::limit_transfers(std::size_t results, std::size_t max_payload) noexcept {
    constexpr std::size_t attributes_size = 84;
    if (results + 8 > bytes_.size()) {
        return;
    }
    const std::size_t rtmax =
        results + 8 + (load32(&bytes_[results + 4]) != 0 ? attributes_size : 0);
    // rtmax, rtpref, wtmax and wtpref.
    for (const std::size_t at : {rtmax, rtmax + 4, rtmax + 12, rtmax + 16}) {
        if (at + 4 <= bytes_.size() && load32(&bytes_[at]) > max_payload) {
            store32(&bytes_[at], static_cast<std::uint32_t>(max_payload));
        }
    }
}

// An NFS status is the one failure that libnfs passes on cleanly for every call. The zeros after
// it stand for the absent attributes of any NFSv3 procedure, or an empty tag and result array.
// Under privacy only the server can make results, so the failure is then one of RPC.
void ReplyRecord::assign_failure(const CallHeader& call) noexcept {
    constexpr std::uint32_t nfserr_io = 5;
    const bool has_status = call.program == rpc::nfs::program && call.procedure != 0 &&
                            call.protection != Protection::privacy;
    failure_ = {};
    bytes_ = failure_;
    data_at_ = bytes_.size();
    data_length_ = 0;
    data_ = {};
    store32(bytes_.data(), last_fragment | (failure_size - 4));
    store32(&bytes_[4], call.xid);
    store32(&bytes_[8], rpc_message::reply);
    if (!has_status) {
        store32(&bytes_[24], rpc_message::system_err);
    } else if (call.protection == Protection::integrity) {
        // The results follow a length and the sequence number, and an empty checksum follows them.
        store32(&bytes_[28], failure_size - 36);
        store32(&bytes_[32], call.sequence);
        store32(&bytes_[36], nfserr_io);
    } else {
        store32(&bytes_[28], nfserr_io);
    }
}

void ReplyRecord::clear() noexcept {
    bytes_ = {};
    free_if_large(reply_);
}

std::size_t ReplyRecord::read(std::size_t offset, const Scatter& room) const noexcept {
    const std::size_t data_end = data_at_ + data_length_;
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
            give(bytes_.subspan(offset, std::min(target.size(), data_at_ - offset)));
        }
        if (offset >= data_at_ && offset < data_end) {
            const std::size_t length = std::min(target.size(), data_end - offset);
            if (data_.length() == 0) {
                // The call has ended, and libnfs is only skipping to the next record.
                target = target.subspan(length);
                offset += length;
            } else {
                data_.slice(offset - data_at_, length).each(give);
            }
        }
        if (!target.empty()) {
            give(bytes_.subspan(offset - data_length_, target.size()));
        }
        return true;
    });
    return moved;
}

}  // namespace xprtrdma::libnfs
