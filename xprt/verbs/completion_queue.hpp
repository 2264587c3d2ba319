#pragma once

#include <array>
#include <optional>
#include <span>

#include "base/poller.hpp"
#include "xprt/verbs/device.hpp"

namespace xprtrdma::xprt::verbs {

/// The one completion queue of a queue pair, and its channel.
///
/// No wake-up is lost, because the queue is always armed or has an event waiting in the channel,
/// and whoever re-arms it then empties it. The channel is watched edge-triggered, which spares
/// every sleep a second look at it, for as long as each report is followed by rearm().
class CompletionQueue : Immovable {
public:
    static constexpr std::size_t batch = 32;

    /// Throws Error.
    CompletionQueue(const Device& device, Poller& poller, std::uint32_t entries);
    ~CompletionQueue();

    [[nodiscard]] ibv_cq* get() const noexcept { return cq_.get(); }

    /// Whether the Poller has reported the channel since the last call.
    bool fired() noexcept { return watch_->take(); }
    /// For an owner that does not always rearm(): the Poller is ready while an event waits.
    void report_until_rearmed() noexcept { watch_->change(EPOLLIN); }
    /// Consumes the event and asks for the next. False if the device no longer answers.
    bool rearm() noexcept;
    /// Only the destructor may follow.
    void leave_poller() noexcept { watch_.reset(); }

    /// Up to `most` completions, which is at most `batch`. They last until the next call.
    std::span<const ibv_wc> take(std::size_t most) noexcept {
        const int count = ibv_poll_cq(cq_.get(), static_cast<int>(most), taken_.data());
        failed_ = count < 0;
        return {taken_.data(), failed_ ? 0 : static_cast<std::size_t>(count)};
    }
    /// Whether the device could not answer the last `take`.
    [[nodiscard]] bool failed() const noexcept { return failed_; }

private:
    Owned<ibv_comp_channel> channel_;
    Owned<ibv_cq> cq_;
    std::optional<Watch> watch_;
    unsigned unacknowledged_ = 0;
    bool failed_ = false;
    std::array<ibv_wc, batch> taken_{};
};

}  // namespace xprtrdma::xprt::verbs
