#include "rpc/server/server.hpp"

#include <fcntl.h>
#include <sys/timerfd.h>

#include <tuple>

#include "rpc/api/boundary.hpp"

namespace xprtrdma::rpc {
namespace {

/// How long a client that is slow to take its replies may hold up the server's thread. libtirpc's
/// non-blocking TCP transport allows the same.
constexpr Duration longest_send = std::chrono::seconds(2);

}  // namespace

Server::Engine::Engine(const Address& address, const Options& options, const Descriptor* inherited)
    : provider(xprt::open_provider(options.provider, options.provider_settings, poller)),
      responder(inherited != nullptr ? provider->listen_in_child(address, *inherited)
                                     : provider->listen(address),
                timer, wakeup, options.transport) {}

std::unique_ptr<Server::Engine> Server::first_engine(const Address& address,
                                                     const Options& options) {
    // The first server also sets up what the whole process shares.
    const ForkLock lock;
    return std::make_unique<Engine>(address, options, nullptr);
}

Server::Server(const Address& address, Options options)
    : options_(std::move(options)),
      engine_(first_engine(address, options_)),
      address_(responder().address()),
      fd_(fcntl(engine_->poller.fd(), F_DUPFD_CLOEXEC, 0)) {
    if (!fd_) {
        throw Error(errno, "cannot duplicate a descriptor: %s; check ulimit -n", describe(errno));
    }
    mark_as_ours(fd());
    after_fork_.emplace([this] { after_fork(); });
}

/// Moves every connection on, without serving a call. False if `done()` is not true in time.
template <typename Done>
bool Server::catch_up_until(Done done) noexcept {
    const Time until = engine_->timer.now() + std::min(longest_send, options_.transport.timeo);
    for (;;) {
        responder().catch_up();
        if (done()) {
            return true;
        }
        const auto left =
            std::chrono::ceil<std::chrono::milliseconds>(until - engine_->timer.now());
        if (left.count() <= 0) {
            return false;
        }
        engine_->poller.poll(static_cast<int>(left.count()));
    }
}

Server::~Server() {
    const CancelGuard no_cancel;
    after_fork_.reset();
    if (fork_guard_.inherited()) {
        leave_parents_engine();
    } else {
        if (responder().serving()) {
            responder().drop();
        }
        catch_up_until([this] { return responder().drain(); });
    }
    engine_.reset();
}

bool Server::begin_round() noexcept {
    const CancelGuard no_cancel;
    if (fork_guard_.inherited() && !try_restart_in_child()) {
        return false;
    }
    in_round_ = true;
    engine_->poller.poll(0);
    responder().begin_round();
    return true;
}

void Server::end_round() noexcept {
    const CancelGuard no_cancel;
    in_round_ = false;
    responder().end_round();
}

bool Server::reply(std::size_t length, std::optional<Extent> item,
                   const std::byte* original) noexcept {
    const CancelGuard no_cancel;
    const bool carried = responder().reply(length, item, original);
    send_answer();
    return carried;
}

void Server::refuse() noexcept {
    const CancelGuard no_cancel;
    responder().refuse();
    send_answer();
}

void Server::drop() noexcept {
    const CancelGuard no_cancel;
    responder().drop();
}

/// Sends the reply now unless the option batch is set. The dispatch routine may work for long after
/// it has replied, or may exit, and so may the routine for the next call.
void Server::send_answer() noexcept {
    if (!options_.batch && !responder().post_answer()) {
        wait_for_answer();
    }
}

void Server::wait_for_answer() noexcept {
    if (!catch_up_until([this] { return responder().post_answer(); })) {
        responder().stop_waiting_for_answer();
    }
}

bool Server::try_restart_in_child() noexcept {
    if (guarded([this] { fork_guard_.renew_if_inherited([this] { restart_in_child(); }); }) < 0) {
        Log(options_.transport.log)
            .say(Level::error, "cannot serve after fork: %s", last_error().text());
        return false;
    }
    return true;
}

void Server::leave_parents_engine() noexcept {
    if (engine_) {
        inherited_socket_ = responder().listener().take_inherited_socket();
        std::ignore = engine_.release();
    }
}

// The child may put fd() in an epoll set of its own at any time, so this is the last moment at
// which that number can be given to another file.
void Server::after_fork() noexcept {
    if (!is_ours(reminder_.get())) {
        reminder_.release();
    }
    reminder_.reset();
    if (!is_ours(fd())) {
        return fd_.release();
    }
    const Descriptor own_set(epoll_create1(EPOLL_CLOEXEC));
    dup3(own_set.get(), fd(), O_CLOEXEC);
    reminder_ = Descriptor(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
    guarded([this] {
        mark_as_ours(fd());
        mark_as_ours(reminder_.get());
    });
    const itimerspec now_and_every_250_ms{.it_interval = {0, 250'000'000}, .it_value = {0, 1}};
    timerfd_settime(reminder_.get(), 0, &now_and_every_250_ms, nullptr);
    std::ignore = announce(reminder_.get());
}

/// In a child, makes fd() readable whenever `source` is.
bool Server::announce(int source) const noexcept {
    epoll_event readable{.events = EPOLLIN, .data = {}};
    return epoll_ctl(fd(), EPOLL_CTL_ADD, source, &readable) == 0;
}

void Server::restart_in_child() {
    // Reading the timer lets the owner sleep until the next try, if this one fails.
    std::uint64_t expiries = 0;
    std::ignore = read(reminder_.get(), &expiries, sizeof expiries);
    leave_parents_engine();
    auto engine = std::make_unique<Engine>(address_, options_, &inherited_socket_);
    if (!announce(engine->poller.fd())) {
        throw Error(errno, "cannot watch a descriptor: %s", describe(errno));
    }
    engine_ = std::move(engine);
    inherited_socket_.reset();
    epoll_ctl(fd(), EPOLL_CTL_DEL, reminder_.get(), nullptr);
    reminder_.reset();
}

}  // namespace xprtrdma::rpc
