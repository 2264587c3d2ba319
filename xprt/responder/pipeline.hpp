#pragma once

#include "xprt/responder/common.hpp"
#include "xprt/responder/inbox.hpp"
#include "xprt/responder/planner.hpp"
#include "xprt/send_ring.hpp"
#include "xprt/wire/private_data.hpp"

namespace xprtrdma::xprt::responder {

/// A whole RPC call, and where to write its reply. Both are aligned for XDR.
struct Call {
    Bytes message;
    MutableBytes room;
    /// Without a Write chunk, there is no use in looking for the reply's eligible item.
    bool offers_write_chunk = false;
};

/// Carries one connection's calls from their receive to their reply, in the order of arrival.
///
///     inbox -> admitted (buffers taken, Read chunks fetched) -> served -> draining (RDMA Writes)
///
/// A call is served only when its reply needs nothing that could run out. Until then it waits in
/// its receive buffer, and holds its credit: that is the back-pressure.
class Pipeline : Immovable {
public:
    /// Stages the first receives. Throws Error.
    Pipeline(QueuePair& queue_pair, const QueueSizes& sizes, const PrivateData& peer,
             std::size_t receive_size, Common& common);

    void complete(const Completion& completion) noexcept;
    /// Stages all that can be done without serving a call.
    void advance() noexcept {
        if (!ready_ && (backlog_.slot != nullptr || !admitted_.empty() || !inbox_.empty())) {
            work();
        }
    }
    /// Whether anything was staged since the last call, which the owner must now flush.
    bool take_staged() noexcept;

    /// Whether call() has one. It stays the same until one of the three functions after it ends it.
    [[nodiscard]] bool ready() const noexcept { return ready_; }
    [[nodiscard]] const Call& call() const noexcept { return admitted_.front().call; }
    /// Whether other calls have arrived behind that one.
    [[nodiscard]] bool has_more() const noexcept { return admitted_.size() > 1 || !inbox_.empty(); }
    /// As Responder::reply. `original` stays valid until the next flush.
    bool reply(std::size_t length, std::optional<Extent> item, const std::byte* original) noexcept;
    void refuse(RdmaError error) noexcept;
    void drop() noexcept;

    /// Whether part of a reply is waiting for room in the send queue.
    [[nodiscard]] bool holds_unstaged_reply() const noexcept { return backlog_.send_length > 0; }
    /// Whether the replies so far have left. It may stage a request to find out; no more follow.
    bool drain() noexcept;

    /// Whether something here goes on only once the peer has read or answered.
    [[nodiscard]] bool waits_for_peer() const noexcept;
    [[nodiscard]] bool in_the_way() const noexcept { return share_.in_the_way(); }

private:
    /// One call, from its admission until its reply has left.
    struct Slot : Linked {
        /// Its views point into `received`.
        Header header;
        mr::Block* received = nullptr;
        std::optional<RdmaError> refusal;
        Call call;
        BufferShare::Buffers buffers;
        /// The send-queue request that it waits for: its last Read, and later its Send.
        std::uint64_t last_request = 0;
    };

    /// The planner's transfers, while the send queue has not taken them all.
    struct Backlog {
        Slot* slot = nullptr;
        std::size_t staged = 0;
        /// The length of the Send that follows Writes; 0 for Reads.
        std::size_t send_length = 0;
        std::optional<std::uint32_t> invalidate;
    };

    void work() noexcept;
    bool admit() noexcept;
    bool reserve(Slot& slot, Bytes body) noexcept;
    bool stage_backlog() noexcept;
    void stage_from(const std::byte* original, Extent item) noexcept;
    bool first_can_be_answered() noexcept;
    std::uint32_t grant(const Slot& slot) noexcept;
    Slot& end_call() noexcept;
    void recycle_unused(Slot& slot) noexcept;

    const QueuePair& queue_pair_;
    Common& common_;
    std::size_t reply_threshold_;
    bool remote_invalidation_;
    mr::Domain domain_;
    /// For the buffers that RDMA Reads fill, on a device that needs the client to be able to write
    /// them. They are kept apart, so that it can write nothing else.
    mr::Domain writable_domain_;
    BufferShare share_;
    Inbox inbox_;
    mr::HeaderPool send_pool_;
    SendRing sends_;
    Planner planner_;
    std::vector<Slot> slots_;
    List<Slot> idle_;
    List<Slot> admitted_;
    List<Slot> draining_;
    Backlog backlog_;
    /// Where the next reply's Send is built.
    MutableBytes send_space_;
    /// The send-queue request whose completion ends drain().
    std::optional<std::uint64_t> last_to_drain_;
    bool out_of_blocks_ = false;
    bool ready_ = false;
};

}  // namespace xprtrdma::xprt::responder
