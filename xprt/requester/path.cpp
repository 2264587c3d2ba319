#include "xprt/requester/path.hpp"

namespace xprtrdma::xprt {
namespace {

using namespace std::chrono_literals;

constexpr Duration first_delay = 10ms;
/// Short enough that calls resume within a second of the server's return.
constexpr Duration longest_urgent_delay = 700ms;
constexpr Duration longest_delay = 2s;

}  // namespace

Path::Path(std::vector<Route> routes) : routes_(std::move(routes)) {
    for (const Route& route : routes_) {
        names_.push_back(route.server.text());
    }
}

void Path::connected(Time now) noexcept {
    counters.reconnects += was_up() ? 1U : 0U;
    ++counters.connects;
    up_ = true;
    since_ = now;
}

void Path::ended(Time now, bool progressed) noexcept {
    up_ = false;
    since_ = now;
    failures_ = progressed ? 0 : failures_ + 1;
    if (!was_up() && !progressed) {
        route_ = (route_ + 1) % routes_.size();
    }
}

Time Path::retry_at(bool urgent) const noexcept {
    if (failures_ == 0) {
        return since_;
    }
    const Duration delay = first_delay * (1U << std::min(failures_ - 1, 10U));
    return since_ + std::min(delay, urgent ? longest_urgent_delay : longest_delay);
}

}  // namespace xprtrdma::xprt
