#pragma once

#include <array>

#include "xprt/responder/pipeline.hpp"

namespace xprtrdma::xprt::responder {

/// One client's queue pair, from its request to its teardown, and the time that it is given.
class Connection : public Linked, Immovable {
public:
    Connection(std::unique_ptr<QueuePair> queue_pair, Common& common, Time now) noexcept;
    ~Connection();

    /// Takes completions and stages what they allow.
    void poll() noexcept;
    /// Posts what was staged.
    void post() noexcept;
    /// The same, at the end of a round. True if work is left that no descriptor will announce.
    bool flush() noexcept;

    /// When to give up on the peer, or never. Ask after each flush: a wait is timed from then.
    Time deadline(const Timer& clock) noexcept;
    void time_out() noexcept;

    [[nodiscard]] bool broken() const noexcept {
        return queue_pair_->state() == QueuePair::State::broken;
    }
    [[nodiscard]] bool accepted() const noexcept { return pipeline_ != nullptr; }
    [[nodiscard]] bool ready() const noexcept { return accepted() && pipeline_->ready(); }

    /// Whether work is left that no descriptor will announce.
    [[nodiscard]] bool pending() const noexcept { return queue_pair_->pending(); }

    /// Whether the owner has stopped waiting for this client's replies to leave.
    bool lagging = false;

    // Once accepted.
    /// After post(): whether a reply leaves only if the connection is polled again.
    [[nodiscard]] bool holds_unsent() const noexcept {
        return !broken() && (pipeline_->holds_unstaged_reply() || queue_pair_->holds_unsent());
    }
    [[nodiscard]] Pipeline& pipeline() noexcept { return *pipeline_; }
    [[nodiscard]] const Address& peer() const noexcept { return peer_; }

private:
    void accept() noexcept;

    void say(Level level, const char* what, const char* why) const noexcept;

    Common& common_;
    std::unique_ptr<QueuePair> queue_pair_;
    std::unique_ptr<Pipeline> pipeline_;
    Address peer_;
    Time handshake_deadline_;
    Time waiting_since_ = never;
    std::array<Completion, 32> completions_;
};

}  // namespace xprtrdma::xprt::responder
