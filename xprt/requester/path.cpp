#include "xprt/requester/path.hpp"

namespace xprtrdma::xprt {

Path::Path(std::vector<Route> routes, Counters& counts)
    : counters(counts), routes_(std::move(routes)) {
    for (const Route& route : routes_) {
        names_.push_back(route.server.text());
    }
}

Time Path::retry_at(bool urgent) const noexcept {
    return since_ + RetryPolicy::reconnect_delay(retry_ == Retry::soon ? 1 : failures_, urgent);
}

void Path::connecting(std::unique_ptr<Connection> connection, Time now) noexcept {
    connection_ = std::move(connection);
    state_ = State::connecting;
    since_ = now;
}

void Path::connected(Time now) noexcept {
    counters.reconnects += was_up_ ? 1U : 0U;
    ++counters.connects;
    state_ = State::up;
    was_up_ = true;
    stale_retries_ = 0;
    since_ = now;
}

void Path::ended(const Fault& why, Retry retry, Time now) noexcept {
    last_fault_ = why;
    closed_ = std::move(connection_);
    state_ = State::down;
    since_ = now;
    retry_ = retry;
    if (retry == Retry::at_once) {
        failures_ = 0;
    } else if (retry == Retry::backing_off) {
        ++failures_;
        route_ = was_up_ ? route_ : (route_ + 1) % routes_.size();
    }
}

bool Path::take_stale_retry() noexcept {
    // Each old queue pair refuses one attempt, and the host may have had as many as nconnect
    // allows.
    constexpr std::uint32_t most = 16;
    return stale_retries_++ < most;
}

}  // namespace xprtrdma::xprt
