#pragma once

#include "xprt/requester/path.hpp"

namespace xprtrdma::xprt {

/// For each path of a transport, the routes that it may take.
using RoutePlan = std::vector<std::vector<Route>>;

/// A transport's paths to its server. It makes their connections, ends them and makes them again,
/// and says which should carry the next call. What becomes of calls is not its business.
class Paths : Immovable {
public:
    enum class State : std::uint8_t {
        /// Trying each path in turn. One at a time, so that the first to work settles the strategy.
        opening,
        /// The same, except that it never gives up, and that calls may be waiting.
        background,
        /// From here on it never stops trying to keep every path up.
        open,
        /// No path worked, or close() was called.
        closed,
    };

    /// The provider, the timer and the counters, of which each path has its own, outlive it.
    Paths(const RoutePlan& plan, State initial, Provider& provider, Timer& timer,
          std::span<Counters> counters, const Connection::Context& context);

    [[nodiscard]] State state() const noexcept { return state_; }
    [[nodiscard]] std::span<Path> all() noexcept { return paths_; }
    [[nodiscard]] std::span<const Path> all() const noexcept { return paths_; }
    [[nodiscard]] bool any_up() const noexcept;
    /// The path whose connection or attempt ended last; the first if none has.
    [[nodiscard]] const Path& last_to_fail() const noexcept;
    /// For a call that has a connection.
    [[nodiscard]] Path& carrier_of(const Call& call) noexcept;

    /// The path with the most room for calls; null if none has any.
    Path* choose() noexcept {
        if (paths_.size() > 1) {
            return roomiest();
        }
        Path& only = paths_.front();
        return only.up() && only.connection()->room() > 0 ? &only : nullptr;
    }
    /// The same for one call, whose affinity may name the path.
    Path* choose(Affinity affinity) noexcept {
        if (affinity == Affinity::follows && led_ != nullptr && led_->up()) {
            return led_->connection()->room() > 0 ? led_ : nullptr;
        }
        Path* const path = choose();
        if (affinity == Affinity::leads) {
            led_ = path;
        }
        return path;
    }
    /// The path that choose() would give, or else any that is up; null if none is.
    [[nodiscard]] const Path* likeliest() noexcept;
    /// Makes choose() take this path next, if its connection is new.
    void favour(Path& path) noexcept;
    [[nodiscard]] std::size_t index_of(const Path& path) const noexcept {
        return static_cast<std::size_t>(&path - paths_.data());
    }
    /// A call is waiting. If no path is up, this shortens the wait for the next attempt.
    XPRTRDMA_SLOW_PATH void hurry() noexcept;

    /// The path's connection has become ready.
    XPRTRDMA_SLOW_PATH void note_ready(Path& path) noexcept;
    /// Closes the path's connection, and puts the calls that it leaves unanswered on `lost`.
    void disconnect(Path& path, const Disconnect& cause, List<Call>& lost) noexcept;
    /// No path connects again.
    void close() noexcept { state_ = State::closed; }

    /// Whether a path has changed its state since maintain().
    [[nodiscard]] bool changed() const noexcept { return changed_; }
    /// Frees closed connections, gives up on attempts that are late, starts those that are due, and
    /// sets the timer for the rest. No call may be done and not yet completed.
    XPRTRDMA_SLOW_PATH void maintain() noexcept;

private:
    Path* roomiest() noexcept;
    void maintain(Path& path, bool urgent, Time now) noexcept;
    void give_up_connecting(Path& path) noexcept;
    void connect(Path& path, Time now) noexcept;
    void note_end(Path& path, const Disconnect& cause, Path::Retry retry) noexcept;
    Path::Retry retry_after(Path& path, const Disconnect& cause) noexcept;
    [[nodiscard]] bool may_connect(const Path& path) const noexcept;
    [[nodiscard]] bool failed_to_open(const Path& path) const noexcept;

    Provider& provider_;
    Timer& timer_;
    Connection::Context context_;
    /// Never resized after construction: the transport refers to its paths.
    std::vector<Path> paths_;
    State state_;
    Time opened_at_;
    bool changed_ = true;
    /// Where the search for room begins, so that equal connections take turns.
    std::size_t turn_ = 0;
    /// The path of the latest call with Affinity::leads.
    Path* led_ = nullptr;
    /// While opening, until when an attempt that lacked locked memory is repeated.
    Time wait_for_memory_until_ = never;
};

}  // namespace xprtrdma::xprt
