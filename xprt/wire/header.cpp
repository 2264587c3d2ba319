#include "xprt/wire/header.hpp"

namespace xprtrdma::xprt {
namespace {

constexpr std::size_t fixed_size = 16;
/// ERR_CHUNK is shorter than the RFC's minimum for a header, and peers do send it so.
constexpr std::size_t chunk_error_size = 20;

/// Walks the three lists. After a fault every list reads as ended.
class ListReader {
public:
    explicit ListReader(Bytes message)
        : at_(message.data() + fixed_size), end_(message.data() + message.size()) {}

    [[nodiscard]] bool good() const { return good_; }
    [[nodiscard]] const std::byte* at() const { return at_; }

    bool skip(std::size_t size) {
        good_ = good_ && size <= static_cast<std::size_t>(end_ - at_);
        at_ += good_ ? size : 0;
        return good_;
    }

    /// XDR's true is 1, but Linux takes any word other than 0 for it.
    bool present() { return skip(4) && load32(at_ - 4) != 0; }

    Chunk chunk() {
        const Chunk found(at_);
        if (skip(4)) {
            skip(found.size() * segment_size);
        }
        return found;
    }

private:
    const std::byte* at_;
    const std::byte* end_;
    bool good_ = true;
};

Parsed parse_lists(Bytes message, Header& header) {
    if (load64(&message[fixed_size]) == 0 && load32(&message[fixed_size + 8]) == 0) {
        header.size = min_header_size;
        return Parsed::ok;
    }
    ListReader in(message);
    const std::byte* first_read = in.at();
    std::size_t reads = 0;
    while (in.present() && in.skip(read_entry_size - 4)) {
        ++reads;
    }
    header.reads = ReadList(first_read, reads);
    while (in.present()) {
        const Chunk chunk = in.chunk();
        if (header.write_chunks++ == 0) {
            header.first_write = chunk;
        }
    }
    if (in.present()) {
        header.reply = in.chunk();
    }
    header.size = static_cast<std::size_t>(in.at() - message.data());
    return in.good() ? Parsed::ok : Parsed::malformed;
}

Parsed parse_error(Bytes message, Header& header) {
    header.error = static_cast<RdmaError>(load32(&message[fixed_size]));
    if (header.error == RdmaError::version && message.size() >= min_header_size) {
        header.lowest_version = load32(&message[20]);
        header.highest_version = load32(&message[24]);
        return Parsed::ok;
    }
    return header.error == RdmaError::chunk ? Parsed::ok : Parsed::malformed;
}

}  // namespace

std::uint64_t Chunk::length() const {
    std::uint64_t total = 0;
    for (std::size_t i = 0; i < size(); ++i) {
        total += (*this)[i].length;
    }
    return total;
}

Parsed parse_header(Bytes message, Header& header) noexcept {
    if (message.size() < chunk_error_size) {
        return Parsed::runt;
    }
    header.xid = load32(message.data());
    header.version = load32(&message[4]);
    header.credit = load32(&message[8]);
    header.proc = static_cast<Proc>(load32(&message[12]));
    if (message.size() < min_header_size && header.proc != Proc::error) {
        return Parsed::runt;
    }
    if (header.version != protocol_version) {
        return Parsed::wrong_version;
    }
    switch (header.proc) {
    case Proc::msg:
    case Proc::nomsg:
        return parse_lists(message, header);
    case Proc::error:
        return parse_error(message, header);
    default:
        return Parsed::malformed;
    }
}

}  // namespace xprtrdma::xprt
