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
/// In a child process, fd() becomes readable at once, and begin_round() then listens anew under the
/// same number. The parent's clients stay the parent's.
class Server : Immovable {
public:
    using Call = xprt::responder::Call;
    using Request = xprt::Responder::Request;

    /// Listens. Throws Error.
    Server(const Address& address, Options options);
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
    bool reply(std::size_t length, std::optional<Extent> item, const std::byte* original) noexcept {
        return responder().reply(length, item, original);
    }
    void refuse() noexcept { responder().refuse(); }
    void drop() noexcept { responder().drop(); }

private:
    /// All that belongs to one process. A child leaves its parent's alone, and makes another.
    struct Engine {
        /// `inherited` is null, except in a child.
        Engine(const Address& address, const Options& options, const Descriptor* inherited);

        Poller poller;
        SystemTimer timer{poller};
        EventFdWakeup wakeup{poller};
        std::unique_ptr<xprt::Provider> provider;
        xprt::Responder responder;
    };

    [[nodiscard]] xprt::Responder& responder() const noexcept { return engine_->responder; }
    void after_fork() noexcept;
    [[nodiscard]] bool announce(int source) const noexcept;
    void leave_parents_engine() noexcept;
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
