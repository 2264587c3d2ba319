#include "rpc/client/client.hpp"

#include <climits>
#include <random>

#include "rpc/client/routes.hpp"

namespace xprtrdma::rpc {
namespace {

using namespace std::chrono_literals;

/// While spinning finds every reply, timers and connection events are looked at this often.
constexpr Duration poll_interval = 100ms;

}  // namespace

// XIDs start at random: Linux's duplicate reply cache does not tell a host's processes apart.
Client::Client(const char* host, Options options, Threads threads)
    : options_(std::move(options)),
      threads_(threads == Threads::many),
      next_xid_(std::random_device()()),
      provider_(open_provider(options_.provider, options_.provider_settings, poller_)),
      transport_(options_.transport, plan_paths(required(host, "the host"), options_), *provider_,
                 timer_, *this) {}

Client::Owner Client::open(const char* host, const Options& options, Threads threads) {
    Owner client(new Client(host, options, threads));
    xprt::Transport& transport = client->transport_;
    while (transport.state() == xprt::Transport::State::opening) {
        client->poller_.poll(-1);
        transport.process(false);
    }
    if (transport.state() == xprt::Transport::State::closed) {
        throw Error(transport.last_fault());
    }
    return client;
}

void Client::Close::operator()(Client* client) const noexcept {
    if (client->inherited()) {
        return;
    }
    {
        const LeaderFollower::Guard guard(client->threads_);
        client->transport_.close();
    }
    delete client;
}

void Client::refuse_child() {
    throw Error(EPERM, "a transport cannot be used after fork; open a new one in the child");
}

[[gnu::hot, gnu::flatten]] const Submission* Client::submit(const xprtrdma_call& call,
                                                            xprt::Resend resend,
                                                            const xprt::History& history) {
    if (idle_.empty()) [[unlikely]] {
        idle_.push(submissions_.emplace_back());
    }
    auto& submission = static_cast<Submission&>(idle_.top());
    submission.history = history;
    submission.prepare(call, resend, bindings_, options_);
    idle_.pop();
    const int code = transport_.submit(submission, (call.flags & XPRTRDMA_MORE) != 0);
    if (code == 0) [[likely]] {
        return &submission;
    }
    idle_.push(submission);
    // An earlier call may have been held back for this one.
    transport_.flush();
    if (code == EEXIST) {
        throw Error(code, "XID %#x belongs to an unfinished call; use xprtrdma_next_xid",
                    submission.request.xid);
    }
    if (code == ESHUTDOWN) {
        throw Error(code, "the transport is being closed");
    }
    return nullptr;
}

[[gnu::hot, gnu::flatten]] void Client::complete(xprt::Call& call) noexcept {
    auto& submission = static_cast<Submission&>(call);
    Counters& counters = transport_.own_counters();
    const bool failed_below = static_cast<bool>(call.outcome.fault);
    const xprtrdma_reply reply = submission.conclude(counters.copied_bytes);
    if (reply.error != 0 && !call.handed_back()) [[unlikely]] {
        counters.bad_replies += failed_below ? 0 : 1;
        transport_.report_failure(call);
    }

    ++calling_back_;
    submission.done(submission.context, &reply);
    --calling_back_;
}

void Client::serve_callbacks(const CallbackPrograms::Program& program) {
    callback_programs_.add(program);
    transport_.accept_callbacks();
}

std::size_t Client::answer(Bytes call, MutableBytes reply) noexcept {
    ++calling_back_;
    const std::size_t length = callback_programs_.answer(call, reply);
    --calling_back_;
    return length;
}

void Client::check_may_wait() const {
    if (calling_back_ > 0) {
        throw Error(EDEADLK, "a callback cannot wait on its own transport; submit and return");
    }
}

std::size_t Client::process(int timeout_ms) {
    check_may_wait();
    transport_.flush();
    return threads_.take_one_turn(timeout_ms, [&] { return lead(timeout_ms); });
}

std::size_t Client::lead(int timeout_ms) noexcept {
    if (options_.busy_poll > Duration::zero()) {
        if (const std::size_t completed = spin(timeout_ms)) {
            return completed;
        }
    }
    if (timeout_ms >= 0 || threads_.contended() || !transport_.nap()) {
        Poller::Events events;
        threads_.unlocked([&] { poller_.wait(events, timeout_ms); });
        poller_.mark(events);
    }
    return transport_.process(false);
}

std::size_t Client::spin(int timeout_ms) noexcept {
    Time now = timer_.now();
    if (now > last_poll_ + poll_interval) {
        last_poll_ = now;
        poller_.poll(0);
    }
    const Duration limit = timeout_ms < 0 ? Duration::max() : std::chrono::milliseconds(timeout_ms);
    const Time until = now + std::min(options_.busy_poll, limit);
    for (;; now = timer_.now()) {
        const std::size_t completed = transport_.process(true);
        if (completed > 0 || now >= until) {
            return completed;
        }
        threads_.unlocked([] {});
    }
}

int Client::milliseconds_to(Time until) const noexcept {
    if (until == never) {
        return -1;
    }
    const std::int64_t left =
        std::chrono::ceil<std::chrono::milliseconds>(until - timer_.now()).count();
    return static_cast<int>(std::clamp<std::int64_t>(left, 0, INT_MAX));
}

}  // namespace xprtrdma::rpc
