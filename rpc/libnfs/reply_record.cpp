#include "rpc/libnfs/reply_record.hpp"

namespace xprtrdma::libnfs {

void ReplyRecord::assign(const CallHeader& call, const xprtrdma_reply& reply, const Scatter& data) {
    const Bytes message(static_cast<const std::byte*>(reply.message), reply.length);
    const std::size_t split = reply.position > 0 ? reply.position : message.size();
    const bool succeeded =
        reply.results > 0 && (!call.plain() || reply.results + 4 > message.size() ||
                              load32(&message[reply.results]) == 0);
    data_ = data;
    data_length_ = data.length();

    data_at_ = mark_size + split;
    const std::size_t tail_at = data_at_ + padded(data_length_) - data_length_;
    const std::size_t end = tail_at + message.size() - split;
    if (reply_.size() < end + 4) {
        reply_.resize(end + 4);
    }
    std::memcpy(&reply_[mark_size], message.data(), split);
    store32(&reply_[data_at_], 0);  // The pad.
    std::ranges::copy(message.subspan(split), &reply_[tail_at]);
    // libnfs 6 reads a data length even from a READ that failed. If there is none, it reconnects
    // and resends without end.
    store32(&reply_[end], 0);
    bytes_ = MutableBytes(reply_).first(succeeded ? end : end + 4);

    store32(bytes_.data(), last_fragment | static_cast<std::uint32_t>(size() - mark_size));
    if (reply.position > 0) {
        store32(&bytes_[data_at_ - 4], static_cast<std::uint32_t>(data_length_));
    }
}

void ReplyRecord::assign_failure(const CallHeader& call, int code) noexcept {
    failure_ = failure_record(call, code);
    bytes_ = failure_;
    data_at_ = bytes_.size();
    data_length_ = 0;
    data_ = {};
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
