#include "xprt/requester/paths.hpp"

#include <algorithm>
#include <cerrno>

#include "base/probe.hpp"

namespace xprtrdma::xprt {
namespace {

/// Linux's server listens with a backlog of 10, and on siw it stops listening if that overflows.
constexpr std::ptrdiff_t max_attempts_on_route = 2;

/// Memory that another transport held at the time of a failure may be free a moment later.
constexpr Duration memory_grace = std::chrono::milliseconds(100);

/// The higher, the sooner a path gets a call; 0 if it can take none.
std::size_t rank_of(const Path& path) noexcept {
    const std::size_t room = path.up() ? path.connection()->room() : 0;
    if (room == 0 || path.last_resort) {
        return std::min<std::size_t>(room, 1);
    }
    // A new connection learns its grant only from a reply, so it gets the next call.
    return path.connection()->answered() ? 1 + room : SIZE_MAX;
}

}  // namespace

Paths::Paths(const RoutePlan& plan, State initial, Provider& provider, Timer& timer,
             std::span<Counters> counters, const Connection::Context& context)
    : provider_(provider),
      timer_(timer),
      context_(context),
      state_(initial),
      opened_at_(timer.now()) {
    paths_.reserve(plan.size());
    for (const std::vector<Route>& routes : plan) {
        paths_.emplace_back(routes, counters[paths_.size()]);
    }
}

bool Paths::any_up() const noexcept {
    return std::ranges::any_of(paths_, &Path::up);
}

const Path& Paths::last_to_fail() const noexcept {
    const auto ended_at = [](const Path& path) {
        return path.last_fault() ? path.since() : Time::min();
    };
    return *std::ranges::max_element(paths_, {}, ended_at);
}

Path& Paths::carrier_of(const Call& call) noexcept {
    return *std::ranges::find_if(paths_,
                                 [&](const Path& path) { return path.owns(call.connection); });
}

Path* Paths::roomiest() noexcept {
    Path* best = nullptr;
    std::size_t highest = 0;
    std::size_t index = turn_;
    for (std::size_t left = paths_.size(); left > 0; --left) {
        index = index + 1 < paths_.size() ? index + 1 : 0;
        if (const std::size_t rank = rank_of(paths_[index]); rank > highest) {
            highest = rank;
            best = &paths_[index];
            turn_ = index;
        }
    }
    return best;
}

const Path* Paths::likeliest() noexcept {
    const std::size_t turn = turn_;
    const Path* const chosen = choose();
    turn_ = turn;
    if (chosen != nullptr) {
        return chosen;
    }
    const auto up = std::ranges::find_if(paths_, &Path::up);
    return up != paths_.end() ? &*up : nullptr;
}

void Paths::favour(Path& path) noexcept {
    path.last_resort = false;
    turn_ = (index_of(path) + paths_.size() - 1) % paths_.size();
}

void Paths::hurry() noexcept {
    if (state_ == State::opening || any_up()) {
        return;
    }
    for (const Path& path : paths_) {
        if (may_connect(path)) {
            timer_.expire_by(path.retry_at(true));
        }
    }
}

void Paths::note_ready(Path& path) noexcept {
    const bool again = path.was_up();
    path.connected(timer_.now());
    if (again) {
        XPRTRDMA_PROBE(reconnect, path.name(), path.counters.reconnects);
    }
    const Connection& connection = *path.connection();
    // At the level of the loss, so that no log ends on a loss that has healed.
    const bool recovered = std::exchange(path.loss_logged, false);
    context_.log.say(recovered ? Level::warning : Level::info,
                     "%s to %s on %s with %s; inline %zu out and %zu in",
                     recovered ? "reconnected" : "connected", path.name(), connection.device_name(),
                     context_.memory.server().strategy().name(), connection.thresholds().call,
                     connection.thresholds().reply);
    state_ = State::open;
    // Other paths may have been waiting for this attempt to end.
    changed_ = true;
}

void Paths::disconnect(Path& path, const Disconnect& cause, List<Call>& lost) noexcept {
    path.connection()->close(lost);
    note_end(path, cause, retry_after(path, cause));
}

Path::Retry Paths::retry_after(Path& path, const Disconnect& cause) noexcept {
    if (cause.intended() || path.connection()->answered()) {
        return Path::Retry::at_once;
    }
    if (cause.reason == Disconnect::Reason::stale_connection && path.take_stale_retry()) {
        return Path::Retry::at_once;
    }
    if (cause.reason != Disconnect::Reason::locked_memory || state_ != State::opening) {
        return Path::Retry::backing_off;
    }
    // Opening does not fail for want of memory that calls of other transports are about to return.
    const Time now = timer_.now();
    if (context_.memory.others_can_return_memory() || wait_for_memory_until_ == never) {
        wait_for_memory_until_ =
            std::min(now + memory_grace, opened_at_ + context_.common.settings.connect_timeout);
    }
    return now < wait_for_memory_until_ ? Path::Retry::soon : Path::Retry::backing_off;
}

void Paths::note_end(Path& path, const Disconnect& cause, Path::Retry retry) noexcept {
    FaultLog& log = context_.log;
    const char* const why = cause.fault.text();
    if (cause.intended()) {
        log.say(Level::info, "closed the connection to %s: %s", path.name(), why);
    } else if (path.up()) {
        log.remember(cause.fault);
        ++path.counters.connections_lost;
        path.counters.device_removals +=
            cause.reason == Disconnect::Reason::device_removed ? 1U : 0U;
        path.loss_logged = true;
        log.say(Level::warning, "lost the connection to %s: %s", path.name(), why);
    } else {
        log.remember(cause.fault);
        ++path.counters.connect_failures;
        log.say(Level::info, "%s", why);
    }
    path.ended(cause.fault, retry, timer_.now());
    changed_ = true;
}

void Paths::maintain() noexcept {
    changed_ = false;
    const Time now = timer_.now();
    const bool urgent = context_.calls.waiting() > 0 && !any_up();
    for (Path& path : paths_) {
        path.free_closed();
    }
    context_.memory.release_obsolete();
    for (Path& path : paths_) {
        if (state_ != State::opening || !failed_to_open(path)) {
            maintain(path, urgent, now);
        }
        if (state_ == State::opening && !failed_to_open(path)) {
            return;
        }
    }
    if (state_ == State::opening) {
        state_ = State::closed;
    }
}

void Paths::maintain(Path& path, bool urgent, Time now) noexcept {
    const Duration limit = context_.common.settings.connect_timeout;
    if (path.state() == Path::State::connecting && now >= path.since() + limit) {
        give_up_connecting(path);
    } else if (may_connect(path) && now >= path.retry_at(urgent)) {
        connect(path, now);
    }
    if (path.state() == Path::State::connecting) {
        timer_.expire_by(path.since() + limit);
    } else if (may_connect(path)) {
        timer_.expire_by(path.retry_at(urgent));
    }
}

void Paths::give_up_connecting(Path& path) noexcept {
    Connection& connection = *path.connection();
    const double limit =
        std::chrono::duration<double>(context_.common.settings.connect_timeout).count();
    Fault fault;
    if (connection.state() == Connection::State::probing) {
        fault.set(ETIMEDOUT, "%s did not complete a request for a memory window within %g s",
                  connection.device_name(), limit);
    } else if (connection.state() == Connection::State::resolving) {
        fault.set(ETIMEDOUT,
                  "cannot resolve the address and route of %s in %g s; check that it is up and "
                  "answers ping, or raise connect_timeout if InfiniBand's subnet manager is busy",
                  path.name(), limit);
    } else {
        fault.set(ETIMEDOUT,
                  "cannot connect to %s: no answer in %g s; check the network and that the "
                  "server listens for RDMA, or raise connect_timeout",
                  path.name(), limit);
    }
    connection.fail(fault);
    List<Call> none;
    disconnect(path, connection.cause(), none);
}

void Paths::connect(Path& path, Time now) noexcept {
    try {
        path.connecting(
            std::make_unique<Connection>(provider_.connect(path.route()), context_, path.counters),
            now);
    } catch (...) {
        Disconnect cause;
        cause.fault.capture();
        note_end(path, cause, Path::Retry::backing_off);
    }
}

/// An address that stays silent is waited for once, however many paths lead to it.
bool Paths::failed_to_open(const Path& path) const noexcept {
    return path.exhausted() || std::ranges::any_of(paths_, [&](const Path& other) {
               return other.exhausted() && other.last_fault().code() == ETIMEDOUT &&
                      other.same_routes(path);
           });
}

/// Whether a path needs a connection, and has only its back-off to wait for.
bool Paths::may_connect(const Path& path) const noexcept {
    const auto in_the_way = [&](const Path& other) {
        return other.state() == Path::State::connecting && other.route() == path.route();
    };
    const auto comes_first = [&](const Path& other) {
        return other.state() == Path::State::connecting || other.since() < path.since();
    };
    if (state_ == State::background && std::ranges::any_of(paths_, comes_first)) {
        return false;
    }
    return path.state() == Path::State::down && state_ != State::closed &&
           std::ranges::count_if(paths_, in_the_way) < max_attempts_on_route;
}

}  // namespace xprtrdma::xprt
