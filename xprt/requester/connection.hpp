#pragma once

#include <array>
#include <optional>

#include "mr/pools/transport_memory.hpp"
#include "xprt/receive_ring.hpp"
#include "xprt/requester/call_queue.hpp"
#include "xprt/requester/chunk_plan.hpp"
#include "xprt/requester/disconnect.hpp"
#include "xprt/send_ring.hpp"

namespace xprtrdma::xprt {

/// What the connections of one transport have in common.
struct Common {
    const Settings settings;
    /// What the server is granted for calls of its own; 0 while there is no callback program.
    std::uint32_t callback_credits = 0;
    /// The last call that the server took only at its second try had one segment in each chunk.
    bool single_segments = false;
};

/// One queue pair's life as a requester: its keys, credits and thresholds. It is never reopened.
///
/// It takes calls from the CallQueue, and gives them back once they are past the fence: when the
/// server can no longer touch their memory. It calls nothing above it, except to answer a callback.
class Connection : Immovable {
public:
    enum class State : std::uint8_t {
        resolving,
        connecting,
        /// Mapping and unmapping, to prove the strategy.
        probing,
        ready,
        /// It has a fault, and waits for close().
        broken,
        closed,
    };

    /// The parts of its transport that it works with. They outlive it.
    struct Context {
        Common& common;
        CallQueue& calls;
        mr::TransportMemory& memory;
        FaultLog& log;
    };

    Connection(std::unique_ptr<QueuePair> queue_pair, const Context& context,
               Counters& counters) noexcept
        : common_(context.common),
          calls_(context.calls),
          memory_(context.memory),
          log_(context.log),
          counters_(counters),
          queue_pair_(std::move(queue_pair)) {}
    ~Connection();

    [[nodiscard]] State state() const noexcept { return state_; }
    /// Why it is broken.
    [[nodiscard]] const Disconnect& cause() const noexcept { return cause_; }

    /// Takes completions, and moves set-up and replies along.
    void process(bool spinning) noexcept;
    /// Posts what has been staged.
    void flush() noexcept;
    /// Whether process() has work that no descriptor will announce.
    [[nodiscard]] bool pending() const noexcept {
        return state_ == State::broken || queue_pair_->pending();
    }

    /// How many more calls it may carry. Nothing is sent behind a suspect, to be lost with it.
    [[nodiscard]] std::size_t room() const noexcept {
        const bool open =
            state_ == State::ready && (sent_.empty() || !sent_.back().history.suspect);
        return open && credits_ > sent_.size() ? credits_ - sent_.size() : 0;
    }
    /// Whether send() may follow for the first waiting call. Needs room(). If not, either a
    /// completion is on its way that will change this, or the connection has just broken.
    bool can_send() noexcept;
    /// Takes the first waiting call, lends its memory and stages its Send. If that fails the call
    /// holds nothing, and is still waiting.
    mr::Failure send() noexcept;
    /// Takes back the buffers of a call that is done.
    void release(Call& call) noexcept;
    /// The same for the receive buffer only. The call keeps its loans, and leaves the connection.
    void detach(Call& call) noexcept;

    /// False if sending it here is sure to need no pinning and no long copy.
    [[nodiscard]] bool may_be_slow_to_send(const Request& request) const noexcept {
        const std::size_t length = request.message.length();
        return length + request.max_reply + request.max_result > lender_->longest_quick_offer() &&
               !needs_no_chunk(thresholds_, length, request.max_reply, request.max_result);
    }
    /// Reserves in the call's loans what sending it here would have to copy or pin.
    void reserve(Call& call) noexcept;
    [[nodiscard]] bool is_device_of(const mr::Loans& loans) const noexcept {
        return loans.device() == device_;
    }

    /// Marks it broken. If it was trying the device's first window, that is taken for the cause.
    void fail(const Fault& fault) noexcept;

    XPRTRDMA_SLOW_PATH void answer_callbacks(Upper& upper) noexcept;

    /// Ends it, and takes back every key without the server's help. Calls whose reply had arrived
    /// are done; the others are put on `lost`, in the order of sending.
    void close(List<Call>& lost) noexcept;

    [[nodiscard]] bool answered() const noexcept { return answered_; }
    [[nodiscard]] std::uint32_t credits() const noexcept { return credits_; }
    [[nodiscard]] std::size_t in_flight() const noexcept { return sent_.size(); }
    /// The first call in flight that is still awaited; null if there is none.
    [[nodiscard]] const Call* oldest_call() const noexcept {
        for (const Call& call : sent_) {
            if (!call.abandoned) {
                return &call;
            }
        }
        return nullptr;
    }
    /// Visits the calls that are not yet past the fence. `visit` must leave them where they are.
    template <typename Visit>
    void each_call(Visit visit) {
        for (List<Call>* calls : {&sent_, &replied_, &unmapping_}) {
            for (Call& call : *calls) {
                visit(call);
            }
        }
    }
    [[nodiscard]] const Thresholds& thresholds() const noexcept { return thresholds_; }
    [[nodiscard]] bool has_private_data() const noexcept { return has_private_data_; }
    /// These two need it to have been `ready`.
    [[nodiscard]] mr::Domain& domain() const noexcept { return device_->domain(); }
    [[nodiscard]] const char* device_name() const noexcept {
        return domain().protection_domain().name();
    }

private:
    /// A call's three chunks at their largest, each key bound or invalidated, and the Send.
    static constexpr std::uint32_t max_requests_per_call = 3 * mr::max_segments + 1;

    [[nodiscard]] const mr::Strategy& strategy() const noexcept {
        return device_->device().strategy();
    }

    // connection.cpp: set-up and teardown.
    XPRTRDMA_SLOW_PATH void set_up() noexcept;
    void connect();
    QueueSizes create_queues();
    std::size_t settle_thresholds() noexcept;
    mr::Failure make_rings(std::size_t receive_size);
    XPRTRDMA_SLOW_PATH void note_broken_queue_pair() noexcept;
    XPRTRDMA_SLOW_PATH void break_for(const mr::Failure& failure) noexcept;
    /// Marks it broken, and returns the fault to set.
    Fault& broken_by(Disconnect::Reason reason = Disconnect::Reason::failure) noexcept;

    // connection_probe.cpp: whether the strategy works.
    mr::Failure start_probe();
    void post_probe();
    mr::Failure continue_probe();

    // connection_send.cpp
    XPRTRDMA_SLOW_PATH void end_when_idle() noexcept;
    mr::Failure lend(Call& call, Form& form) noexcept;
    mr::Failure lend_for_reply(Call& call, const ChunkPlan& plan) noexcept;
    mr::Failure lend_for_call(Call& call, const ChunkPlan& plan, Form& form) noexcept;
    void count_reply_segments(Call& call) const noexcept;
    [[nodiscard]] ChunkPlan plan_for(const Call& call) const noexcept {
        const SegmentLimit wanted = call.history.segments;
        const bool single = wanted == SegmentLimit::usual ? common_.single_segments
                                                          : wanted == SegmentLimit::single;
        return {call.request, thresholds_, common_.settings, single ? 1 : mr::max_segments};
    }
    [[nodiscard]] ReplySegments reply_segments(const Call& call) const noexcept {
        return {call.loans.reply, longest_segment(common_.settings.memory)};
    }
    void post_loans(Call& call, Form form) noexcept;
    void encode(const Call& call, Form form, std::byte* start) noexcept;
    void encode_chunks(const Call& call, Form form, HeaderWriter& out) noexcept;
    void encode_reply_chunk(const Call& call, HeaderWriter& out) const noexcept;
    void take_back(Call& call) noexcept;

    // connection_receive.cpp
    void take_completions(bool spinning) noexcept;
    void receive(const Completion& completion) noexcept;
    void note_invalidation(Call* call, std::uint32_t key) noexcept;
    void accept_reply(Call& call, Parsed parsed, const Header& header,
                      MutableBytes message) noexcept;
    void check_chunks(Call& call, const Header& header) noexcept;
    [[nodiscard]] Written check_reply_chunk(const Call& call, const Header& header) const noexcept;
    [[nodiscard]] bool leaves_keys_to_thread(const Call& call) const noexcept;
    void unmap_replied() noexcept;
    void finish(Call& call) noexcept;
    void collect(Call& call) noexcept;

    // connection_callback.cpp
    [[nodiscard]] bool is_callback(const Header& header, Bytes message) const noexcept;
    XPRTRDMA_SLOW_PATH bool keep_callback(mr::Block& block) noexcept;

    Common& common_;
    CallQueue& calls_;
    mr::TransportMemory& memory_;
    FaultLog& log_;
    Counters& counters_;
    State state_ = State::resolving;
    bool answered_ = false;
    bool has_private_data_ = false;
    /// Whether the server was told that it may invalidate a key of each call.
    bool offers_invalidation_ = false;
    /// One, until the first reply says otherwise (RFC 8166 §3.3.3).
    std::uint32_t credits_ = 1;
    std::uint32_t slots_ = 0;
    Thresholds thresholds_;
    QueueSizes queue_sizes_;

    std::unique_ptr<QueuePair> queue_pair_;
    /// Borrowed from `memory_`, once the device is known.
    mr::DeviceMemory* device_ = nullptr;
    /// These four exist once the thresholds are settled.
    mr::DeviceMemory::HeaderPools* header_pools_ = nullptr;
    std::optional<ReceiveRing> receives_;
    std::optional<SendRing> sends_;
    std::optional<mr::Lender> lender_;
    mr::Loan probe_;
    std::uint64_t probe_fence_ = 0;
    /// How many times the probe has been mapped.
    int probe_maps_ = 0;

    // Its calls, by Call::State.
    List<Call> sent_;
    List<Call> replied_;
    List<Call> unmapping_;
    /// Calls from the server that are yet to be answered.
    List<mr::Block> callbacks_;
    std::array<Completion, 32> completions_;
    Disconnect cause_;
};

}  // namespace xprtrdma::xprt
