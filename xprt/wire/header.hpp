#pragma once

// The RPC-over-RDMA version 1 transport header (RFC 8166 §4): pure functions over spans.

#include <optional>

#include "base/bytes.hpp"

namespace xprtrdma::xprt {

constexpr std::uint32_t protocol_version = 1;

enum class Proc : std::uint32_t { msg = 0, nomsg = 1, msgp = 2, done = 3, error = 4 };
enum class RdmaError : std::uint32_t { version = 1, chunk = 2 };

/// With three empty lists.
constexpr std::size_t min_header_size = 28;
constexpr std::size_t segment_size = 16;
constexpr std::size_t read_entry_size = 8 + segment_size;

/// The size of a header with one chunk of each kind; a chunk of 0 segments is absent.
constexpr std::size_t header_size(std::size_t reads, std::size_t writes, std::size_t replies) {
    return min_header_size + reads * read_entry_size + (writes > 0 ? 8 : 0) +
           (replies > 0 ? 4 : 0) + (writes + replies) * segment_size;
}

struct Segment {
    std::uint32_t handle = 0;
    std::uint32_t length = 0;
    std::uint64_t offset = 0;

    static Segment load(const std::byte* at) {
        return {load32(at), load32(at + 4), load64(at + 8)};
    }
    bool operator==(const Segment&) const = default;
};

// Views into a message that parse_header has checked. Indexes are below size().

class ReadList {
public:
    ReadList() = default;
    ReadList(const std::byte* first, std::size_t size) : first_(first), size_(size) {}

    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] std::uint32_t position(std::size_t i) const {
        return load32(first_ + i * read_entry_size + 4);
    }
    Segment operator[](std::size_t i) const {
        return Segment::load(first_ + i * read_entry_size + 8);
    }

private:
    const std::byte* first_ = nullptr;
    std::size_t size_ = 0;
};

/// A Write chunk or the Reply chunk.
class Chunk {
public:
    explicit Chunk(const std::byte* count_word) : at_(count_word) {}

    [[nodiscard]] std::size_t size() const { return load32(at_); }
    Segment operator[](std::size_t i) const { return Segment::load(at_ + 4 + i * segment_size); }
    /// The sum of the segments' lengths.
    [[nodiscard]] std::uint64_t length() const;
    /// The next chunk of a Write list that has one.
    [[nodiscard]] Chunk next() const { return Chunk(at_ + 8 + size() * segment_size); }

private:
    const std::byte* at_;
};

struct Header {
    std::uint32_t xid = 0;
    std::uint32_t version = 0;
    std::uint32_t credit = 0;
    Proc proc = Proc::msg;

    ReadList reads;
    std::size_t write_chunks = 0;
    std::optional<Chunk> first_write;
    std::optional<Chunk> reply;
    /// Where the lists end, and for RDMA_MSG the RPC message begins.
    std::size_t size = 0;

    // RDMA_ERROR only.
    RdmaError error = RdmaError::chunk;
    std::uint32_t lowest_version = 0;
    std::uint32_t highest_version = 0;
};

enum class Parsed : std::uint8_t {
    ok,
    /// Not even the fixed fields can be trusted: drop it silently (RFC 8166 §4.5).
    runt,
    /// In these two cases xid, version, credit and proc are set.
    wrong_version,
    malformed,
};

/// Accepts RDMA_MSG, RDMA_NOMSG and RDMA_ERROR. It checks syntax only: what the chunks may say
/// depends on who receives them. `header` must be new, since what the message lacks is left alone.
Parsed parse_header(Bytes message, Header& header) noexcept;

/// Writes a header in the order of the wire. The caller has made sure that it fits.
class HeaderWriter {
public:
    HeaderWriter(std::byte* at, std::uint32_t xid, std::uint32_t credit, Proc proc,
                 std::uint32_t version = protocol_version)
        : at_(at) {
        word(xid);
        word(version);
        word(credit);
        word(static_cast<std::uint32_t>(proc));
    }

    void read_segment(std::uint32_t position, const Segment& value) {
        word(1);
        word(position);
        segment(value);
    }
    /// Begins a Write chunk or the Reply chunk; its segments follow.
    void chunk(std::size_t segments) {
        word(1);
        word(static_cast<std::uint32_t>(segments));
    }
    void segment(const Segment& value) {
        word(value.handle);
        word(value.length);
        store64(at_, value.offset);
        at_ += 8;
    }
    /// Ends the Read list or the Write list, or says that there is no Reply chunk.
    void none() { word(0); }
    void no_chunks() {
        none();
        none();
        none();
    }
    /// The body of RDMA_ERROR.
    void error(RdmaError code) {
        word(static_cast<std::uint32_t>(code));
        if (code == RdmaError::version) {
            word(protocol_version);
            word(protocol_version);
        }
    }

    [[nodiscard]] std::byte* end() const { return at_; }

private:
    void word(std::uint32_t value) {
        store32(at_, value);
        at_ += 4;
    }

    std::byte* at_;
};

}  // namespace xprtrdma::xprt
