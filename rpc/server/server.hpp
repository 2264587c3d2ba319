#pragma once

#include "base/fork.hpp"
#include "rpc/options/options.hpp"
#include "xprt/responder/responder.hpp"

namespace xprtrdma::rpc {

/// A responder together with what it runs on: a provider, and a descriptor to wait on. It is to the
/// SVCXPRT what a Client is to the CLIENT. Whenever fd() is readable, its owner runs one round:
///
///     if (begin_round()) {
///         while (has_next()) { next(); reply(), refuse() or drop(); }
///         end_round();
///     }
///
/// A reply leaves before reply() returns, as over TCP, unless the option batch holds it until
/// end_round(). No member is a cancellation point.
///
/// In a child process, fd() becomes readable at once, and begin_round() then listens anew under the
/// same number. The parent's clients stay the parent's.
class Server : Immovable {
public:
    using Call = xprt::responder::Call;
    using Request = xprt::Responder::Request;

    /// Listens. Throws Error.
    Server(const Address& address, Options options);
    /// Waits a little for the replies that have yet to leave.
    ~Server();

    [[nodiscard]] int fd() const noexcept { return fd_.get(); }
    /// With the port that was chosen.
    [[nodiscard]] const Address& address() const noexcept { return address_; }

    /// False if a child process cannot listen yet; fd() will be readable again soon.
    bool begin_round() noexcept;
    /// A round that the parent began does not go on in a child.
    [[nodiscard]] bool in_round() const noexcept { return in_round_ && !fork_guard_.inherited(); }
    void end_round() noexcept;

    // These are as in xprt::Responder.
    [[nodiscard]] bool has_next() const noexcept { return in_round() && responder().has_next(); }
    Request next() noexcept { return responder().next(); }
    [[nodiscard]] bool serving() const noexcept { return in_round() && responder().serving(); }
    bool reply(std::size_t length, std::optional<Extent> item, const std::byte* original) noexcept;
    void refuse() noexcept;
    void drop() noexcept;

private:
    /// All that belongs to one process. A child leaves its parent's alone, and makes another.
    struct Engine {
        /// `inherited` is null, except in a child.
        Engine(const Address& address, const Options& options, const Descriptor* inherited);

        Poller poller;
        SystemTimer timer{poller};
        TimerWakeup wakeup{timer};
        std::unique_ptr<xprt::Provider> provider;
        xprt::Responder responder;
    };

    [[nodiscard]] xprt::Responder& responder() const noexcept { return engine_->responder; }
    void after_fork() noexcept;
    [[nodiscard]] bool announce(int source) const noexcept;
    [[nodiscard]] static std::unique_ptr<Engine> first_engine(const Address& address,
                                                              const Options& options);
    void send_answer() noexcept;
    template <typename Done>
    bool catch_up_until(Done done) noexcept;
    XPRTRDMA_SLOW_PATH void wait_for_answer() noexcept;
    void leave_parents_engine() noexcept;
    XPRTRDMA_SLOW_PATH bool try_restart_in_child() noexcept;
    void restart_in_child();

    const Options options_;
    ForkGuard fork_guard_;
    std::unique_ptr<Engine> engine_;
    const Address address_;
    /// A second number for the engine's Poller. In a child it is an epoll set that holds that.
    Descriptor fd_;
    std::optional<AfterFork> after_fork_;
    /// In a child, a timer that makes the owner run rounds until it has listened anew.
    Descriptor reminder_;
    /// In a child, its copy of the parent's listening socket, until it has listened anew.
    Descriptor inherited_socket_;
    bool in_round_ = false;
};

}  // namespace xprtrdma::rpc
