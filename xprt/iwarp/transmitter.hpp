#pragma once

#include <sys/uio.h>

#include <array>

#include "xprt/iwarp/queues.hpp"
#include "xprt/iwarp/terminate.hpp"

namespace xprtrdma::xprt::iwarp {

/// A member of the send queue. Each kind sets only the fields that it uses.
struct alignas(64) WorkRequest {
    enum class Kind : std::uint8_t { send, send_invalidate, write, read, bind, invalidate };

    Kind kind = Kind::send;
    bool inline_data = false;
    bool signalled = false;
    std::uint64_t id = 0;
    /// How long the stream is once this request has left.
    std::uint64_t end = 0;
    Local local;
    /// A Write whose bytes are not yet in `local`: where they are. Else null.
    const std::byte* original = nullptr;
    /// The peer's memory. For an invalidation, only the key is set.
    Remote remote;
    mr::Bind bind;
};

/// The send queue. It frames requests and Read Responses into batches, each for one system call.
/// The owner writes batch() to the stream, and reports how much of it went with advance().
class Transmitter : Immovable {
public:
    /// Payloads up to this size are copied next to their headers, which costs less than an iovec.
    static constexpr std::uint32_t max_copied = 256;

    Transmitter(ProtectionDomain& domain, StreamId stream, Reads& reads, const QueueSizes& sizes);

    /// Until this, only binds and invalidations run.
    void start(const Terms& terms) noexcept {
        terms_ = terms;
        started_ = true;
    }

    /// Null if the queue is full.
    WorkRequest* stage(WorkRequest::Kind kind) noexcept {
        if (requests_.full()) {
            return nullptr;
        }
        WorkRequest& request = requests_.push();
        request.kind = kind;
        request.inline_data = request.signalled = false;
        return &request;
    }
    void signal(std::uint64_t id) noexcept {
        WorkRequest& request = requests_[requests_.tail() - 1];
        request.signalled = true;
        request.id = id;
    }
    void post() noexcept { posted_ = requests_.tail(); }
    /// Copies what was posted, has not been sent, and is in memory that only lasts until the flush.
    void keep_unsent() noexcept {
        if (framed_ != posted_ || !drained()) {
            copy_inline_data();
            copy_originals();
        }
        kept_ = posted_;
    }

    [[nodiscard]] bool idle() const noexcept {
        return framed_ == posted_ && reads_.owed.empty() && drained() && !in_message_;
    }
    [[nodiscard]] bool drained() const noexcept { return first_part_ == part_count_; }
    [[nodiscard]] bool in_message() const noexcept { return in_message_; }
    [[nodiscard]] bool has_sent() const noexcept { return bytes_sent_ != 0; }

    /// Runs the binds and invalidations whose turn it is, and returns what can be sent now.
    /// No key may be revoked between this and the write.
    std::span<iovec> batch() noexcept;
    void advance(std::size_t count) noexcept;

    /// Makes an empty RDMA Write the batch. Needs drained(), and not in_message().
    void frame_empty_write() noexcept;
    /// Abandons all work and returns the last bytes of the stream: the rest of the batch, if it
    /// may still be read, and a Terminate.
    std::span<iovec> last_batch(const Termination& termination) noexcept;

    /// Finds the requests that are done. Call it after progress in either direction.
    void retire() noexcept {
        if (requests_.head() != framed_) {
            retire_framed();
        }
    }
    [[nodiscard]] bool has_completions() const noexcept { return !completions_.empty(); }
    std::size_t reap(std::span<Completion> out) noexcept {
        std::size_t count = 0;
        for (; count < out.size() && has_completions(); ++count) {
            out[count] = {.id = completions_.pop()};
        }
        return count;
    }

    [[nodiscard]] const std::optional<Termination>& ended() const noexcept { return ended_; }

private:
    static constexpr std::size_t max_parts = 128;
    static constexpr std::size_t scratch_size = 16 * kib;
    /// The most scratch that one FPDU takes.
    static constexpr std::size_t max_frame = untagged_header_size + max_copied + max_trailer_size;
    /// A batch ends with the FPDU that passes this: 1 MiB and its reply share a system call.
    static constexpr std::size_t batch_size = mib + 64 * kib;

    void retire_framed() noexcept;
    void copy_inline_data() noexcept;
    void copy_originals() noexcept;
    /// A short path for the common case. Without it a NULL call takes 8% more instructions.
    void frame_small_sends() noexcept;
    void fill() noexcept;
    [[nodiscard]] bool has_room() const noexcept;
    bool begin_next() noexcept;
    bool begin(WorkRequest& request) noexcept;
    bool begin_read(const WorkRequest& request) noexcept;
    void begin_tagged(Opcode opcode, const Remote& sink, Bytes payload) noexcept;
    void begin_untagged(Opcode opcode, std::uint32_t queue, Bytes payload) noexcept;
    void run_local_requests() noexcept;
    void run_locally(WorkRequest& request) noexcept;
    void frame(std::size_t length) noexcept;
    void frame_copy(const Segment& segment, Bytes payload) noexcept;
    void frame_in_place(Bytes payload) noexcept;
    void reset_batch() noexcept;
    void seal_scratch() noexcept;
    [[nodiscard]] bool batch_revoked() const noexcept;
    XPRTRDMA_SLOW_PATH bool fail(int code, const char* reason) noexcept;
    XPRTRDMA_SLOW_PATH void fail_revoked() noexcept;

    ProtectionDomain& domain_;
    StreamId stream_;
    Reads& reads_;
    Terms terms_;
    bool started_ = false;

    /// In order: framed and not yet done, posted, staged.
    Ring<WorkRequest> requests_;
    std::uint32_t framed_ = 0;
    std::uint32_t posted_ = 0;
    /// Up to here, no request refers to memory that only lasted until its flush.
    std::uint32_t kept_ = 0;
    std::uint32_t reads_retired_ = 0;
    Ring<std::uint64_t> completions_;
    std::size_t inline_size_;
    std::vector<std::byte> inline_data_;
    std::array<std::uint32_t, queue_count> msns_{};

    // The message being framed: its next header, what is left of it, and its request, if any.
    bool in_message_ = false;
    Segment segment_;
    Bytes payload_;
    PageRuns more_payload_;
    Ticket ticket_;
    WorkRequest* request_ = nullptr;
    std::array<std::byte, max_terminate_size> control_{};

    std::uint64_t bytes_framed_ = 0;
    std::uint64_t bytes_sent_ = 0;
    std::optional<Termination> ended_;

    // The batch. Parts alternate between scratch and payload; the spare room is for a Terminate.
    std::size_t first_part_ = 0;
    std::size_t part_count_ = 0;
    std::size_t scratch_sealed_ = 0;
    std::size_t scratch_used_ = 0;
    std::array<iovec, max_parts + 1> parts_{};
    std::array<Ticket, max_parts + 1> tickets_{};
    std::array<std::byte, scratch_size + max_frame> scratch_{};
};

}  // namespace xprtrdma::xprt::iwarp
