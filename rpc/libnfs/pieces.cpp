#include "rpc/libnfs/pieces.hpp"

#include <cerrno>

#include "base/fault.hpp"

namespace xprtrdma::libnfs {

void Pieces::start(const rpc::nfs::Io& io, std::size_t longest, std::size_t most) noexcept {
    io_ = io;
    end_ = static_cast<std::uint32_t>(std::min<std::size_t>(io.count, most));
    longest_ = static_cast<std::uint32_t>(std::min<std::size_t>(end_, longest));
    rewind();
}

std::span<const iovec> Pieces::message(const CallHeader& header, const Scatter& whole) {
    head_.resize(io_.count_at + 4);
    whole.slice(0, head_.size()).copy_to(head_.data());
    store32(head_.data(), xid(header.xid));
    store64(&head_[io_.offset_at], io_.offset + done_);
    store32(&head_[io_.count_at], length());
    message_.assign(1, as_iovec(head_));
    if (io_.kind == rpc::nfs::Io::Kind::write) {
        if (header.version == 3) {
            store32(&head_[io_.offset_at + 8], length());  // NFSv3 gives the count twice.
        }
        whole.slice(head_.size() + done_, length()).append_to(message_);
        static constexpr std::array<std::byte, 3> pad{};
        message_.push_back(as_iovec(Bytes(pad).first(padded(length()) - length())));
    }
    return message_;
}

bool Pieces::advance(const rpc::nfs::IoResult& result) {
    if (result.count > length()) {
        throw Error(EPROTO, "the server says that it moved %u bytes in a call for %u", result.count,
                    length());
    }
    done_ += result.count;
    if (done_ == io_.count || result.eof || result.count == 0) {
        return false;
    }
    if (done_ == end_) {
        throw Error(EMSGSIZE,
                    "cannot read %u bytes at once: this libnfs takes no reply with more than %u; "
                    "ask for less",
                    io_.count, end_);
    }
    ++number_;
    return true;
}

}  // namespace xprtrdma::libnfs
