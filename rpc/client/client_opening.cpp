// How a Client is opened, cloned and closed, and how it goes on in a child process.

#include <tuple>

#include "rpc/client/client.hpp"
#include "rpc/client/routes.hpp"

namespace xprtrdma::rpc {
namespace {

/// With fallback=tcp, opening waits for the first attempts even under `bg`, because their result
/// decides between RDMA and TCP.
xprt::Transport::State first_state(const Options& options) noexcept {
    return options.background && options.fallback == Fallback::none
               ? xprt::Transport::State::background
               : xprt::Transport::State::opening;
}

}  // namespace

Client::Engine::Engine(Client& client, const xprt::RoutePlan& routes,
                       std::shared_ptr<mr::ServerMemory> server_memory,
                       xprt::Transport::State initial, const Engine* original)
    : memory(std::move(server_memory)),
      provider(original != nullptr ? original->provider->clone(poller)
                                   : open_provider(client.options_.provider,
                                                   client.options_.provider_settings, poller)),
      publisher(Publisher::open(routes, client.options_)),
      transport(client.options_.transport, routes, memory,
                {*provider, timer, wakeup, client, publisher.get()}, initial),
      loop(transport, poller, wakeup, client.options_.busy_poll, client.kind_ == Kind::shared) {}

Client::Client(xprt::RoutePlan routes, Options options, Kind kind, const Engine* original)
    : options_(std::move(options)),
      kind_(kind),
      routes_(std::move(routes)),
      next_xid_(random_word()),
      engine_(std::make_unique<Engine>(
          *this, routes_,
          original != nullptr ? original->memory
                              : std::make_shared<mr::ServerMemory>(options_.transport.memory,
                                                                   mr::LockedMemory::of_process()),
          first_state(options_), original)),
      draw_new_xid_([this] { next_xid_ = random_word(); }) {}

Client::Owner Client::open(const char* host, const Options& options, Kind kind) {
    check_outside_log();
    return open(plan_paths(required(host, "the host"), options), options, kind, nullptr);
}

Client::Owner Client::clone() {
    if (serves_libnfs_) {
        throw Error(EOPNOTSUPP,
                    "cannot clone the transport of a libnfs context; give each thread a context "
                    "of its own, or use xprtrdma_open");
    }
    return open(routes_, options_, Kind::plain, &own_engine());
}

Client::Owner Client::open(const xprt::RoutePlan& routes, const Options& options, Kind kind,
                           const Engine* original) {
    const CancelGuard no_cancel;
    Owner client = [&] {
        // The first client also sets up what the whole process shares.
        const ForkLock lock;
        return Owner(new Client(routes, options, kind, original));
    }();
    xprt::Transport& transport = client->transport();
    while (transport.state() == xprt::Transport::State::opening) {
        no_cancel.point().during([&] { client->engine_->poller.poll(-1); });
        transport.process(false);
    }
    if (transport.state() == xprt::Transport::State::closed) {
        const Fault& fault = transport.last_fault();
        const std::uint16_t port = routes.front().front().server.port();
        if (options.port == 0 && port == options.url_port && port != nfs_rdma_port) {
            throw Error(fault.code(),
                        "%s; if the URL's port, %u, is the server's port for TCP, give the one for "
                        "RDMA as port=, which is usually %u",
                        fault.text(), port, nfs_rdma_port);
        }
        throw Error(fault);
    }
    client->routes_ = client->routes_to_try();
    return client;
}

/// Each path's routes, beginning with the one that works.
xprt::RoutePlan Client::routes_to_try() const {
    xprt::RoutePlan routes;
    for (const xprt::Path& path : transport().paths()) {
        routes.push_back(path.routes_to_try());
    }
    return routes;
}

bool Client::may_close(const char* function, Kind kind) const noexcept {
    if (kind != kind_) {
        last_error().set(EINVAL,
                         "%s did nothing: the transport belongs to a CLIENT or a libnfs context; "
                         "destroy that instead",
                         function);
    } else if (in_callback()) {
        last_error().set(EDEADLK,
                         "%s did nothing: a callback cannot close the transport that runs it; "
                         "close it after the callback has returned",
                         function);
    } else {
        return true;
    }
    Log(options_.transport.log).say(Level::error, "%s", last_error().text());
    failure();
    return false;
}

bool Client::in_callback() const noexcept {
    if (inherited()) {
        return false;
    }
    // A shared client runs the application's callbacks under its lock.
    return Log::in_sink() || InRoutine::of(*this) ||
           (kind_ == Kind::shared ? engine_->loop.threads().held() : engine_->loop.in_callback());
}

bool Client::InRoutine::of(const Client& client) noexcept {
    const InRoutine* mark = innermost;
    while (mark != nullptr && &mark->client_ != &client) {
        mark = mark->outer_;
    }
    return mark != nullptr;
}

void Client::Close::operator()(Client* client) const noexcept {
    const CancelGuard no_cancel;
    if (client->inherited()) {
        std::ignore = client->engine_.release();
    } else {
        const LeaderFollower::Guard guard(client->engine_->loop.threads());
        client->transport().close();
    }
    delete client;
}

/// Does not wait for a connection: calls do, as they would after any other was lost.
void Client::restart_in_child() {
    if (kind_ == Kind::plain) {
        throw Error(EPERM, "a transport cannot be used after fork; open a new one in the child");
    }
    auto memory =
        std::make_shared<mr::ServerMemory>(*engine_->memory, mr::LockedMemory::of_process());
    auto engine = std::make_unique<Engine>(
        *this, routes_to_try(), std::move(memory),
        has_connected_ ? xprt::Transport::State::open : xprt::Transport::State::background,
        nullptr);
    std::ignore = engine_.release();
    engine_ = std::move(engine);
    if (!callback_programs_.empty()) {
        transport().accept_callbacks();
    }
}

}  // namespace xprtrdma::rpc
