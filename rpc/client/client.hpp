#pragma once

#include <deque>

#include "base/fork.hpp"
#include "rpc/api/boundary.hpp"
#include "rpc/client/callback_programs.hpp"
#include "rpc/client/leader_follower.hpp"
#include "rpc/client/submission.hpp"
#include "xprt/requester/transport.hpp"

/// What the public header leaves opaque. Every one is a Client.
struct xprtrdma_transport {};

namespace xprtrdma::rpc {

/// A transport together with what it runs on: a provider, a descriptor to wait on, and the
/// bindings. Each front end is built on this. Hold a Use around every other member.
class Client final : public xprtrdma_transport, private xprt::Upper {
public:
    enum class Threads : bool { one, many };

    /// One use of the client by the application. Throws Error in a child process.
    class Use {
    public:
        explicit Use(Client& client) : guard_(client.checked_threads()) {}

    private:
        LeaderFollower::Guard guard_;
    };

    struct Close {
        void operator()(Client* client) const noexcept;
    };
    using Owner = std::unique_ptr<Client, Close>;

    /// Returns once one connection is up. Throws Error.
    static Owner open(const char* host, const Options& options, Threads threads);

    /// Throws Error, except that it returns null when maxqueue calls are unfinished. The result is
    /// valid until the call's `done` returns. `resend` and `history` stand for the call's
    /// XPRTRDMA_NO_RESEND and its timeout.
    const Submission* submit(const xprtrdma_call& call, xprt::Resend resend,
                             const xprt::History& history);
    bool cancel(std::uint32_t xid) noexcept { return transport_.cancel(xid); }
    /// As xprtrdma_process. Throws Error inside a callback.
    std::size_t process(int timeout_ms);

    /// Processes, or waits for the thread that does, until `done()` or the time is up.
    /// Whoever makes `done()` true wakes `waiter`, unless that watches all.
    template <typename Done>
    void wait(LeaderFollower::Waiter& waiter, Time until, Done done) noexcept {
        while (!done() && (until == never || timer_.now() < until)) {
            threads_.take_turn(waiter, until, [&] { lead(milliseconds_to(until)); });
        }
        threads_.leave();
    }
    /// Throws Error inside a callback, where waiting would be waiting for oneself.
    void check_may_wait() const;

    void serve_callbacks(const CallbackPrograms::Program& program);

    [[nodiscard]] std::uint32_t next_xid() noexcept { return next_xid_++; }
    void set_next_xid(std::uint32_t xid) noexcept { next_xid_ = xid; }
    [[nodiscard]] int fd() const noexcept { return poller_.fd(); }
    [[nodiscard]] Time now() const noexcept { return timer_.now(); }
    [[nodiscard]] Time soft_deadline() const noexcept {
        return options_.transport.soft_deadline(timer_);
    }
    /// As a timeout for process().
    [[nodiscard]] int milliseconds_to(Time until) const noexcept;
    [[nodiscard]] bool inherited() const noexcept { return !fork_guard_.here(); }
    [[nodiscard]] const Options& options() const noexcept { return options_; }
    [[nodiscard]] Bindings& bindings() noexcept { return bindings_; }
    [[nodiscard]] xprt::Transport& transport() noexcept { return transport_; }

private:
    Client(const char* host, Options options, Threads threads);

    LeaderFollower& checked_threads() {
        if (inherited()) {
            refuse_child();
        }
        return threads_;
    }
    [[noreturn]] static void refuse_child();
    std::size_t lead(int timeout_ms) noexcept;
    [[gnu::noinline]] std::size_t spin(int timeout_ms) noexcept;
    void complete(xprt::Call& call) noexcept override;
    void recycle(xprt::Call& call) noexcept override { idle_.push(call); }
    std::size_t answer(Bytes call, MutableBytes reply) noexcept override;

    const Options options_;
    ForkGuard fork_guard_;
    LeaderFollower threads_;
    Bindings bindings_;
    CallbackPrograms callback_programs_;
    std::deque<Submission> submissions_;
    Stack<xprt::Call> idle_;
    std::atomic<std::uint32_t> next_xid_;
    /// How many of the application's callbacks are running.
    int calling_back_ = 0;

    Time last_poll_;

    Poller poller_;
    SystemTimer timer_{poller_};
    std::unique_ptr<xprt::Provider> provider_;
    xprt::Transport transport_;
};

/// Runs `body(Client&)` for a public function: guarded, and holding a Use.
template <typename Body>
int with_client(xprtrdma_transport* transport, Body body) noexcept {
    return guarded([&] {
        auto& client = static_cast<Client&>(*required(transport, "the transport"));
        const Client::Use use(client);
        return body(client);
    });
}

}  // namespace xprtrdma::rpc
