#pragma once

#include <sys/uio.h>

#include <array>

#include "xprt/iwarp/queues.hpp"
#include "xprt/iwarp/terminate.hpp"

namespace xprtrdma::xprt::iwarp {

/// The receive queue, and the state machine that checks and places the peer's FPDUs.
/// The owner puts the stream's next bytes into space() and reports them with advance(); where the
/// stream is cut makes no difference. Nothing is delivered or invalidated before its CRC passes.
class Receiver : Immovable {
public:
    Receiver(ProtectionDomain& domain, StreamId stream, Reads& reads, std::uint32_t capacity);

    void start(const Terms& terms) noexcept { terms_ = terms; }

    /// False if the queue is full.
    bool stage(const Local& buffer) noexcept {
        if (buffers_.full()) {
            return false;
        }
        buffers_.push().local = buffer;
        return true;
    }
    void post() noexcept { posted_ = buffers_.tail(); }

    /// To be filled in order: the rest of the current payload in its final place, if there is any,
    /// and last the staging buffer. Empty once the stream has ended. No key may be revoked between
    /// this and advance().
    std::span<iovec> space() noexcept;
    void advance(std::size_t count) noexcept;

    [[nodiscard]] bool has_completions() const noexcept { return buffers_.head() != filled_; }
    std::size_t reap(std::span<Completion> out) noexcept {
        std::size_t count = 0;
        for (; count < out.size() && has_completions(); ++count) {
            out[count] = buffers_.pop().completion;
        }
        return count;
    }

    /// Whether a whole FPDU has arrived.
    [[nodiscard]] bool heard() const noexcept { return heard_; }
    [[nodiscard]] const std::optional<Termination>& ended() const noexcept { return ended_; }

private:
    enum class Part : std::uint8_t { header, payload, trailer };

    struct alignas(64) Buffer {
        Local local;
        Completion completion;
    };

    /// The next segment that an untagged queue expects.
    struct Position {
        std::uint32_t msn = 1;
        std::uint32_t offset = 0;
    };

    // Payload that is read along with its header has to be copied, so little is read ahead while
    // bulk data flows: enough for the end of a 64 KiB Write and the Send behind it. A run of small
    // messages widens that.
    static constexpr std::size_t min_lookahead = 1280;
    static constexpr std::size_t max_lookahead = 16 * kib;
    static constexpr std::size_t bulk_size = 2 * kib;

    /// A short path for the common case. Without it a NULL call takes 7% more instructions.
    std::size_t take_whole_send(Bytes input) noexcept;
    // Each of these returns false to stop: for want of bytes, or because the stream has ended.
    bool take_fpdu(Bytes& input) noexcept;
    bool take_header(Bytes& input) noexcept;
    bool take_payload(Bytes& input) noexcept;
    bool take_trailer(Bytes& input) noexcept;
    bool begin_write() noexcept;
    bool begin_read_response() noexcept;
    bool begin_untagged() noexcept;
    bool begin_send() noexcept;
    bool aim(MutableBytes message) noexcept;
    bool finish_untagged() noexcept;
    bool deliver_send(std::uint32_t length) noexcept;
    bool accept_read_request(std::uint32_t length) noexcept;
    XPRTRDMA_SLOW_PATH bool refuse(Cause cause) noexcept;
    XPRTRDMA_SLOW_PATH bool refuse_buffer() noexcept;

    void placed(std::size_t count) noexcept;

    ProtectionDomain& domain_;
    StreamId stream_;
    Reads& reads_;
    Terms terms_;

    /// In order: filled and not yet reaped, posted, staged.
    Ring<Buffer> buffers_;
    std::uint32_t filled_ = 0;
    std::uint32_t posted_ = 0;
    std::array<Position, queue_count> positions_{};

    Part part_ = Part::header;
    Segment segment_;
    Crc crc_;
    /// Where the rest of the payload goes, as one run and those after it, and our right to put it
    /// there.
    MutableBytes target_;
    PageRuns more_targets_;
    Ticket ticket_;
    /// Another large segment of this message is likely to follow.
    bool more_bulk_ = false;
    bool heard_ = false;
    std::optional<Termination> ended_;

    std::array<std::byte, read_request_size> read_request_{};
    std::array<std::byte, 2 * max_terminate_size> terminate_{};
    std::size_t lookahead_ = min_lookahead;
    /// The start of a header or trailer, kept at the front of the staging buffer.
    std::size_t kept_ = 0;
    std::array<std::byte, untagged_header_size + max_lookahead> staging_{};
    /// A payload is under 64 KiB, so it touches at most 17 pages. One more is for the staging
    /// buffer.
    std::array<iovec, 18> space_{};
};

}  // namespace xprtrdma::xprt::iwarp
