#pragma once

#include <boost/intrusive/set_hook.hpp>
#include <boost/intrusive/unordered_set_hook.hpp>

#include "mr/lender.hpp"
#include "mr/pools/header_pool.hpp"
#include "xprt/requester/retry_policy.hpp"

namespace xprtrdma::xprt {

class Connection;

/// Some pairs of calls have to reach the server from one address.
enum class Affinity : std::uint8_t {
    none,
    leads,
    /// It takes the path of the latest call that led, if that path is up.
    follows,
};

/// What the upper layer asks for. Its memory stays valid until the call is completed.
struct Request {
    std::uint32_t xid = 0;
    /// The whole RPC call.
    Scatter message;
    /// The eligible item within it, which its pad follows; none if its length is 0.
    Extent item;
    /// The longest that the reply's eligible item can be; 0 if it is not to travel in a Write
    /// chunk.
    std::size_t max_result = 0;
    /// Where that item is to go: `max_result` bytes, and perhaps room for their pad. If this is
    /// empty, the Write chunk is a pool buffer.
    Scatter destination;
    /// The longest RPC reply, without that item. 0 means inline only.
    std::size_t max_reply = 0;
    Resend resend = Resend::nobody;
    /// If not, it waits for its reply until its deadline, however long `timeo` is.
    bool times_out_at_timeo = true;
    /// Whether the item, or the destination, lies in a dma-buf or partly so. It then travels in a
    /// chunk whatever its size, and is never copied.
    bool item_in_dmabuf = false;
    bool destination_in_dmabuf = false;
    /// Whether a thread waits for it, and does its copying, pinning and unpinning without the lock.
    /// transport_staging.cpp has the steps.
    bool staged = false;
    /// The length of a payload that is over maxpayload, or else 0. Such a call is sent only to a
    /// server that has sent private data.
    std::size_t oversized = 0;
    Affinity affinity = Affinity::none;

    [[nodiscard]] bool uses_dmabuf() const noexcept {
        return item_in_dmabuf || destination_in_dmabuf;
    }
};

/// How a call ended. The memory is valid while the upper layer is being told.
struct Outcome {
    /// What its fault means, if it has one.
    enum class Kind : std::uint8_t {
        failed,
        /// By the application, or by closing the transport.
        cancelled,
        /// Only this try has ended, and the upper layer may make another.
        handed_back,
        /// An ERR_CHUNK that a try with the History's `segments` might not draw. The transport
        /// turns this into another try or one of the other kinds.
        segments_refused,
    };

    Fault fault;
    Kind kind = Kind::failed;
    /// Whether it has been sent since it was submitted.
    bool sent = false;
    /// The RPC reply, without what was placed. Its buffer has room up to the next multiple of 4.
    MutableBytes reply;
    /// How many bytes the server says that it wrote into the Write chunk, any pad included.
    std::size_t placed = 0;
    /// If bytes were placed for a call with no destination, the buffer that holds them. They
    /// begin `max_reply` bytes into it, so that the rest of the reply can be put around them.
    MutableBytes result_buffer;
};

/// Room for the parts of a reply that cannot stay where they arrived. It only grows.
struct ReplyCopy {
    std::vector<std::byte> reply;
    std::vector<std::byte> result;
};

/// A base for objects that are in at most one intrusive set at a time.
using Sorted = boost::intrusive::set_base_hook<UncheckedLinks>;
/// A base for objects that are in at most one intrusive hash table at a time.
using Hashed = boost::intrusive::unordered_set_base_hook<UncheckedLinks>;

/// One RPC, from submit until it is recycled. It outlives connections. The upper layer provides
/// the storage, and fills in `request` and `history`; all the rest belongs to the transport.
/// docs/architecture.md draws its states.
struct Call : Linked, Sorted, Hashed, Immovable {
    enum class State : std::uint8_t {
        /// Waiting in the CallQueue, holding nothing.
        queued,
        /// A suspect that waits there for its next turn, while other calls pass it.
        resting,
        /// It holds a credit, and the peer holds its keys.
        sent,
        /// The reply is here, but keys are still live.
        replied,
        /// Their invalidation is on the send queue.
        unmapping,
        /// A staged call whose own thread has yet to unpin its memory, or to copy its result. It
        /// may still have live keys.
        finishing,
        /// Past the fence, and in the CallQueue until the upper layer has been told.
        done,
    };

    Request request;
    History history;
    Outcome outcome;

    State state = State::queued;
    /// Nobody waits for it, and it only has its credit and buffers to give up. It was completed
    /// early by a cancel.
    bool abandoned = false;
    /// Whether the CallQueue's index has seen it since it began to wait.
    bool indexed = false;
    /// About when it was last sent, if `outcome.sent`.
    Time sent_at;
    /// When the present try times out.
    Time reply_deadline = never;
    /// When it stops waiting for `unmapping` to end. It is set only once the call is overdue.
    Time unmap_deadline = never;
    mr::Holds holds;

    mr::Loans loans;
    /// Those of the path that brought its reply.
    Counters* counters = nullptr;
    /// How many bytes copy_out() has to move, and whether the server can still change them.
    std::size_t to_copy = 0;
    bool exposed = false;
    /// For a staged call, whose reply outlasts its completion.
    ReplyCopy copy;

    // These belong to one connection, and are given up before the call goes to another.
    Connection* connection = nullptr;
    /// Whether it was sent with any of the three loans.
    bool has_chunks = false;
    /// How many of their keys are left for this side to take back.
    std::uint8_t live_keys = 0;
    /// How many segments the Reply chunk has on the wire.
    std::uint8_t reply_segments = 0;
    /// The receive buffer that holds its reply.
    mr::Block* received = nullptr;
    /// How many bytes the server says that it wrote into the Reply chunk.
    std::size_t long_reply = 0;
    /// The send-queue request whose completion ends `unmapping`.
    std::uint64_t fence = 0;

    /// Its last key has gone. Counts those that this side took back.
    void pass_fence() noexcept;
    /// After the fence: moves the result from its pool buffer to its destination, and whatever
    /// would stay under a standing key to `room`. It touches nothing of the transport's.
    void copy_out(ReplyCopy& room) noexcept;
    /// Moves the RPC reply to `room`. The call fails if the heap is exhausted.
    void copy_reply(ReplyCopy& room) noexcept;
    /// The work of a `finishing` call's own thread.
    void finish() noexcept {
        if (loans.unpin()) {
            copy_out(copy);
        }
    }
    /// The last step before a call with a reply is completed: nothing reads that reply earlier.
    void read_reply(ReplyCopy& room) noexcept;
    XPRTRDMA_SLOW_PATH void reject_reply(const char* why) noexcept;

    /// Whether Upper::resume() has given it to its own thread.
    [[nodiscard]] bool awaits_thread() const noexcept {
        return state == State::finishing && connection == nullptr;
    }
    [[nodiscard]] bool has_reply_in_pool() const noexcept {
        return long_reply > 0 && !loans.reply.buffer().empty();
    }
    /// About when it was first submitted; `never` if it has neither waited nor been sent.
    [[nodiscard]] Time started() const noexcept {
        return std::min(history.waiting_since, outcome.sent ? sent_at : never);
    }
    [[nodiscard]] bool may_have_run() const noexcept { return outcome.sent || history.lost; }
    [[nodiscard]] bool handed_back() const noexcept {
        return outcome.kind == Outcome::Kind::handed_back;
    }
    [[nodiscard]] bool has_several_segments() const noexcept {
        return loans.read.segments() > 1 || loans.write.segments() > 1 ||
               (loans.reply.segments() > 0 && reply_segments > 1);
    }
    /// Whether its Reply chunk was kept to one segment, which cannot hold its longest reply.
    [[nodiscard]] bool has_short_reply_chunk() const noexcept {
        return loans.reply.segments() > 0 && reply_segments == 1 &&
               loans.reply.mws().front().pages().length <
                   request.max_reply + padded(request.max_result);
    }
    [[nodiscard]] bool lends_in_place() const noexcept {
        return loans.read.in_place() || loans.write.in_place();
    }
};

/// The layer above a transport.
class Upper : Immovable {
public:
    virtual ~Upper() = default;

    /// Runs once per call, after the fence. It may submit and cancel. It releases the call's holds,
    /// unless the call is staged and has no fault. Such a call lasts until Transport::release().
    virtual void complete(Call& call) noexcept = 0;
    /// A staged call is `finishing`. Its thread runs Call::finish(), and then
    /// Transport::complete_finished().
    virtual void resume(Call& /*call*/) noexcept {}
    /// The transport has finished with the call's storage.
    virtual void recycle(Call& call) noexcept = 0;
    /// Writes the RPC reply to a call from the server, and returns its length; 0 for no reply.
    virtual std::size_t answer(Bytes call, MutableBytes reply) noexcept = 0;
    /// The path with this index has gained or lost its connection. It may submit and cancel, and
    /// the first call that it submits is the first that a new connection carries.
    virtual void connection_changed(std::size_t /*path*/, bool /*up*/) noexcept {}
};

}  // namespace xprtrdma::xprt
