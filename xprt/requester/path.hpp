#pragma once

#include <string>
#include <vector>

#include "xprt/requester/connection.hpp"

namespace xprtrdma::xprt {

/// One of a transport's ways to the server: the connection that it has now, if any, and when to
/// make the next.
class Path {
public:
    enum class State : std::uint8_t {
        /// It has no connection, and waits until retry_at().
        down,
        connecting,
        /// Its connection carries calls.
        up,
    };

    /// The routes are the addresses of one name. They are tried in turn until one has worked.
    Path(std::vector<Route> routes, Counters& counts);

    [[nodiscard]] State state() const noexcept { return state_; }
    [[nodiscard]] bool up() const noexcept { return state_ == State::up; }
    /// When the present state began.
    [[nodiscard]] Time since() const noexcept { return since_; }
    [[nodiscard]] bool was_up() const noexcept { return was_up_; }
    /// Whether each route has been tried, and none has worked.
    [[nodiscard]] bool exhausted() const noexcept {
        return !was_up_ && failures_ >= routes_.size();
    }
    /// `urgent` means that calls are waiting and no path is up.
    [[nodiscard]] Time retry_at(bool urgent) const noexcept;

    [[nodiscard]] const Route& route() const noexcept { return routes_[route_]; }
    /// The route that has worked, or else all of them.
    [[nodiscard]] std::vector<Route> routes_to_try() const {
        return was_up_ ? std::vector{route()} : routes_;
    }
    [[nodiscard]] bool same_routes(const Path& other) const noexcept {
        return routes_ == other.routes_;
    }
    /// The server's address, for messages.
    [[nodiscard]] const char* name() const noexcept { return names_[route_].c_str(); }

    /// Null while it is down.
    [[nodiscard]] Connection* connection() const noexcept { return connection_.get(); }
    /// Whether this is its connection, or the closed one that it still keeps.
    [[nodiscard]] bool owns(const Connection* connection) const noexcept {
        return connection == connection_.get() || connection == closed_.get();
    }
    /// Why its last connection or attempt ended.
    [[nodiscard]] const Fault& last_fault() const noexcept { return last_fault_; }

    // Its changes of state.
    void connecting(std::unique_ptr<Connection> connection, Time now) noexcept;
    void connected(Time now) noexcept;
    enum class Retry : std::uint8_t {
        at_once,
        /// After a pause, but the attempt does not count as a failure of its route.
        soon,
        backing_off,
    };
    /// Its connection, if it had one, has been closed. That is kept until free_closed().
    void ended(const Fault& why, Retry retry, Time now) noexcept;
    /// Whether an attempt that was refused as a stale connection may be repeated at once. Only a
    /// few are, until one has worked.
    bool take_stale_retry() noexcept;
    /// Every call whose reply lay in the closed connection's buffers has been completed.
    void free_closed() noexcept { closed_.reset(); }

    Counters& counters;
    /// Whether the upper layer has been told that it is up.
    bool announced = false;
    /// Whether the log has been told that its connection was lost, and not yet that it is back.
    bool loss_logged = false;
    /// It could not lend memory to a call that another path then sent, so others are tried first.
    bool last_resort = false;

private:
    std::vector<Route> routes_;
    std::vector<std::string> names_;
    std::size_t route_ = 0;

    State state_ = State::down;
    bool was_up_ = false;
    Time since_;
    Retry retry_ = Retry::at_once;
    std::uint32_t failures_ = 0;
    std::uint32_t stale_retries_ = 0;
    Fault last_fault_;

    std::unique_ptr<Connection> connection_;
    std::unique_ptr<Connection> closed_;
};

}  // namespace xprtrdma::xprt
