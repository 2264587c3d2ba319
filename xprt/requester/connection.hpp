#pragma once

#include <array>
#include <optional>

#include "mr/domains.hpp"
#include "mr/strategy_choice.hpp"
#include "xprt/receive_ring.hpp"
#include "xprt/requester/call_queue.hpp"
#include "xprt/requester/segments.hpp"
#include "xprt/send_ring.hpp"
#include "xprt/settings.hpp"
#include "xprt/wire/plan.hpp"

namespace xprtrdma::xprt {

/// What the connections of one transport have in common.
struct Common : Immovable {
    explicit Common(const Settings& given)
        : settings(given),
          log(given.log),
          choice(given.memory.strategy),
          domains(given.memory.max_pinned, counters) {}

    const Settings settings;
    const Log log;
    /// What no single connection accounts for.
    Counters counters;
    mr::StrategyChoice choice;
    mr::Domains domains;
    CallTable calls;
    /// Calls that are past the fence, in the order in which they got there.
    List<Call> done;
    /// What the server is granted for calls of its own; 0 while there is no callback program.
    std::uint32_t callback_credits = 0;
    /// The server has refused a call with several segments in a chunk, and then taken it with one.
    bool single_segments = false;
};

/// One queue pair's life as a requester: its keys, credits and thresholds. It is never reopened.
/// It calls nothing above it, except to answer a callback; finished calls go on Common::done.
class Connection : Immovable {
public:
    enum class State : std::uint8_t {
        resolving,
        connecting,
        /// Mapping and unmapping once, to prove the strategy.
        probing,
        ready,
        /// It has a fault, and waits for close().
        broken,
        closed,
    };

    enum class Sent : std::uint8_t {
        yes,
        /// The send queue is full; a completion is on its way.
        later,
        /// See memory_fault().
        no_memory,
    };

    Connection(std::unique_ptr<QueuePair> queue_pair, Common& common, Counters& counters) noexcept
        : common_(common), counters_(counters), queue_pair_(std::move(queue_pair)) {}
    [[gnu::noinline]] ~Connection();

    [[nodiscard]] State state() const noexcept { return state_; }
    [[nodiscard]] const Fault& fault() const noexcept { return fault_; }
    /// Whether it broke because the strategy has changed, so that a new one can be tried at once.
    [[nodiscard]] bool retreated() const noexcept { return retreated_; }

    /// Takes completions, and moves set-up and replies along.
    void process(bool spinning) noexcept;
    /// As QueuePair::nap, if a reply is due.
    bool nap() noexcept { return state_ == State::ready && !sent_.empty() && queue_pair_->nap(); }
    /// Posts what has been staged.
    void flush() noexcept;
    /// Whether process() has work that no descriptor will announce.
    [[nodiscard]] bool pending() const noexcept {
        return state_ == State::broken || queue_pair_->pending();
    }

    /// How many more calls the credits allow. None may follow a suspect, and share its blame.
    [[nodiscard]] std::size_t room() const noexcept {
        const bool open = state_ == State::ready && (sent_.empty() || !sent_.back().suspect());
        return open && credits_ > sent_.size() ? credits_ - sent_.size() : 0;
    }
    /// Lends the call's memory and stages its Send. Needs room(). On `yes` it has taken the call
    /// from `queue`; otherwise the call holds nothing.
    Sent send(Call& call, List<Call>& queue) noexcept;
    [[nodiscard]] const Fault& memory_fault() const noexcept { return domain_->fault(); }
    /// Takes back the buffers of a call that is done.
    void release(Call& call) noexcept;

    void answer_callbacks(Upper& upper) noexcept;

    /// The fence, without the peer's help. Calls whose reply had arrived are done; the others are
    /// put on `lost`, in the order of sending.
    void close(List<Call>& lost) noexcept;

    [[nodiscard]] bool answered() const noexcept { return answered_; }
    [[nodiscard]] std::uint32_t credits() const noexcept { return credits_; }
    [[nodiscard]] std::size_t in_flight() const noexcept { return sent_.size(); }
    [[nodiscard]] const Thresholds& thresholds() const noexcept { return thresholds_; }
    /// Once it is past `resolving`.
    [[nodiscard]] const char* device_name() const noexcept {
        return queue_pair_->protection_domain().name();
    }

private:
    /// A call's three chunks at their largest, each key bound or invalidated, and the Send.
    static constexpr std::uint32_t max_requests_per_call = 3 * mr::max_segments + 1;

    // connection.cpp: set-up and teardown.
    [[gnu::cold, gnu::noinline]] void set_up() noexcept;
    void connect();
    void probe();
    void finish_probe() noexcept;
    [[gnu::cold, gnu::noinline]] void adopt_fault() noexcept;
    Fault& broken_by() noexcept;

    // connection_send.cpp
    std::optional<Form> lend(Call& call) noexcept;
    bool lend_for_reply(Call& call) noexcept;
    bool lend_write_chunk(Call& call) noexcept;
    [[gnu::noinline]] bool lend_reply_chunk(Call& call) noexcept;
    std::optional<Form> lend_for_call(Call& call) noexcept;
    [[nodiscard]] std::size_t most_segments(const Call& call) const noexcept {
        return common_.single_segments || call.history.single_segments ? 1 : mr::max_segments;
    }
    [[nodiscard]] ReplySegments reply_segments(const Call& call) const noexcept {
        return {call.reply_chunk, longest_segment(common_.settings.memory)};
    }
    void post_loans(Call& call, Form form) noexcept;
    std::size_t encode(const Call& call, Form form, std::byte* start) noexcept;
    void encode_chunks(const Call& call, Form form, HeaderWriter& out) noexcept;
    [[gnu::noinline]] void encode_reply_chunk(const Call& call, HeaderWriter& out) const noexcept;
    void take_back(Call& call) noexcept;

    // connection_receive.cpp
    void take_completions(bool spinning) noexcept;
    void receive(const Completion& completion) noexcept;
    void note_invalidation(Call* call, std::uint32_t key) noexcept;
    void accept_reply(Call& call, Parsed parsed, const Header& header,
                      MutableBytes message) noexcept;
    void check_chunks(Call& call, const Header& header) noexcept;
    [[nodiscard, gnu::noinline]] Written check_reply_chunk(const Call& call,
                                                           const Header& header) const noexcept;
    [[gnu::cold, gnu::noinline]] void reject_reply(Call& call, const char* why) noexcept;
    [[gnu::noinline]] void unmap_replied() noexcept;
    void finish(Call& call) noexcept;
    void collect(Call& call) noexcept;

    // connection_callback.cpp
    [[nodiscard]] bool is_callback(const Header& header, Bytes message) const noexcept;
    [[gnu::noinline]] bool keep_callback(mr::Block& block) noexcept;

    Common& common_;
    Counters& counters_;
    State state_ = State::resolving;
    bool answered_ = false;
    bool retreated_ = false;
    bool has_private_data_ = false;
    /// One, until the first reply says otherwise (RFC 8166 §3.3.3).
    std::uint32_t credits_ = 1;
    std::uint32_t slots_ = 0;
    Thresholds thresholds_;

    // Destroyed from the bottom up: memory before its domain, the domain before its device.
    std::unique_ptr<QueuePair> queue_pair_;
    std::shared_ptr<mr::Domain> domain_;
    std::optional<ReceiveRing> receives_;
    std::optional<SendRing> sends_;
    std::optional<mr::Lender> lender_;
    const mr::Strategy* strategy_ = nullptr;
    mr::Loan probe_;
    std::uint64_t probe_fence_ = 0;

    List<Call> sent_;
    List<Call> replied_;
    List<Call> unmapping_;
    List<mr::Block> callbacks_;
    std::array<Completion, 32> completions_;
    Fault fault_;
};

}  // namespace xprtrdma::xprt
