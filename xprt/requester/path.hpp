#pragma once

#include <string>
#include <vector>

#include "xprt/requester/connection.hpp"

namespace xprtrdma::xprt {

/// One of a transport's ways to the server: the connection that it has now, if any, and when to
/// make the next.
class Path {
public:
    /// The routes are the addresses of one name. They are tried in turn until one has worked.
    explicit Path(std::vector<Route> routes);

    [[nodiscard]] const Route& route() const noexcept { return routes_[route_]; }
    /// The server's address, for messages.
    [[nodiscard]] const char* name() const noexcept { return names_[route_].c_str(); }

    /// Whether its connection carries calls.
    [[nodiscard]] bool up() const noexcept { return up_; }
    [[nodiscard]] bool was_up() const noexcept { return counters.connects > 0; }
    /// Whether each route has been tried, and none has worked.
    [[nodiscard]] bool exhausted() const noexcept {
        return !was_up() && failures_ >= routes_.size();
    }

    void connecting(Time now) noexcept { since_ = now; }
    void connected(Time now) noexcept;
    /// The connection, or the attempt, is over. `progressed` means that the next may start at once.
    void ended(Time now, bool progressed) noexcept;

    /// When the present state began.
    [[nodiscard]] Time since() const noexcept { return since_; }
    /// When to connect again. `urgent` means that calls are waiting and no path is up.
    [[nodiscard]] Time retry_at(bool urgent) const noexcept;

    Counters counters;
    std::unique_ptr<Connection> connection;

private:
    std::vector<Route> routes_;
    std::vector<std::string> names_;
    std::size_t route_ = 0;
    bool up_ = false;
    std::uint32_t failures_ = 0;
    Time since_;
};

}  // namespace xprtrdma::xprt
