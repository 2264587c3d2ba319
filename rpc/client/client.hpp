#pragma once

#include <deque>

#include "base/fork.hpp"
#include "rpc/api/boundary.hpp"
#include "rpc/client/callback_programs.hpp"
#include "rpc/client/event_loop.hpp"
#include "rpc/client/publisher.hpp"
#include "rpc/client/submission.hpp"
#include "xprt/requester/transport.hpp"

/// What the public header leaves opaque. Every one is a Client.
struct xprtrdma_transport {};

namespace xprtrdma::rpc {

/// A transport together with what it runs on: a provider, a descriptor to wait on, a lock and the
/// bindings. The C functions and both front ends are built on this, and see nothing below it.
/// Hold a CancelGuard and a Use around every other member, unless it says otherwise.
class Client final : public xprtrdma_transport, private xprt::Upper {
public:
    enum class Kind : bool {
        /// For xprtrdma_open. It takes no lock, and a child process cannot use it.
        plain,
        /// For a front end. Any thread may use it, and in a child it connects anew.
        shared,
    };

    /// One use of the client by the application. Throws Error if a child process cannot use it.
    class Use {
    public:
        explicit Use(Client& client) : guard_(client.own_engine().loop.threads()) {}
        /// For a caller that knows the client to be this process's own.
        Use(Client& client, std::nothrow_t /*own*/) noexcept
            : guard_(client.engine_->loop.threads()) {}

    private:
        LeaderFollower::Guard guard_;
    };

    struct Close {
        void operator()(Client* client) const noexcept;
    };
    using Owner = std::unique_ptr<Client, Close>;

    /// Returns once one connection is up, or with `bg` at once. It is a cancellation point. Throws
    /// Error.
    static Owner open(const char* host, const Options& options, Kind kind);
    /// A plain client that shares this one's registered memory, opened in the same way. Any thread
    /// may call it, with no Use, while another uses this one.
    Owner clone();
    /// Whether the public `function`, which closes clients of this `kind`, may close this one now.
    /// If not, it logs why and sets this thread's last error. It needs no Use.
    [[nodiscard]] bool may_close(const char* function, Kind kind) const noexcept;

    // ---- Calls ----

    /// Throws Error, except that it returns none when maxqueue calls are unfinished. `resend` and
    /// `history` stand for the call's XPRTRDMA_NO_RESEND and its timeout.
    PendingCall submit(const xprtrdma_call& call, Resend resend, const History& history);
    /// The same for a staged call, whose thread copies, pins and unpins for it without the lock.
    /// `waiter` is woken if the call comes to await that thread.
    PendingCall submit(const xprtrdma_call& call, Resend resend, const History& history,
                       LeaderFollower::Waiter& waiter);
    /// For a call that awaits its thread: passes the fence and copies the result, without the lock,
    /// and then completes it.
    void finish(PendingCall call) noexcept;
    /// A staged call that has succeeded keeps its reply, and its holds on registered memory, until
    /// this is called.
    void release(PendingCall call) noexcept { transport().release(*call.submission_); }
    /// Posts the calls that were submitted with XPRTRDMA_MORE.
    void flush() noexcept { transport().flush(); }
    /// Whether any call is waiting for a credit, a connection or memory.
    [[nodiscard]] bool any_queued() const noexcept { return transport().queued() > 0; }
    /// Needs no CancelGuard.
    bool cancel(std::uint32_t xid) noexcept {
        const CancelGuard no_cancel;
        return transport().cancel(xid);
    }
    /// Needs no Use.
    [[nodiscard]] std::uint32_t next_xid() noexcept { return next_xid_++; }
    void set_next_xid(std::uint32_t xid) noexcept { next_xid_ = xid; }
    [[nodiscard]] Bindings& bindings() noexcept { return engine_->bindings; }
    void serve_callbacks(const CallbackPrograms::Program& program);
    void watch_connections(xprtrdma_connection_fn changed, void* context) noexcept;

    // ---- Waiting ----

    [[nodiscard]] EventLoop& loop() noexcept { return engine_->loop; }
    // These three are EventLoop's.
    std::size_t process(int timeout_ms) { return loop().process(timeout_ms); }
    std::size_t process_readable() { return loop().process_readable(); }
    std::size_t spin(int timeout_ms) noexcept { return loop().spin(timeout_ms); }
    /// Makes fd() readable until the client is next processed.
    void wake_owner() noexcept { engine_->wakeup.request(); }
    /// Runs the application's XDR routine without the lock. It cannot close this client meanwhile.
    template <typename Routine>
    void unlocked(Routine routine) {
        const InRoutine mark(*this);
        engine_->loop.threads().unlocked(routine);
    }
    [[nodiscard]] int fd() const noexcept { return engine_->poller.fd(); }

    // ---- Time ----

    /// Needs no Use.
    [[nodiscard]] static Time now() noexcept { return EventLoop::now(); }
    /// About when a call was last sent.
    [[nodiscard]] Time last_send() const noexcept { return transport().last_send(); }

    // ---- Memory ----

    /// These four throw Error.
    void register_memory(MutableBytes memory) { transport().register_memory({memory}); }
    void register_dmabuf(MutableBytes addresses, int fd, std::uint64_t offset);
    void set_dmabuf_copy(const std::byte* start, xprtrdma_copy_fn copy, void* context) {
        engine_->memory->set_dmabuf_copy(start, {copy, context});
    }
    void deregister_memory(const std::byte* start) { transport().deregister_memory(start); }
    [[nodiscard]] Dmabufs dmabufs() const noexcept {
        return Dmabufs(transport().memory().registry());
    }
    /// The same, for use without the lock.
    [[nodiscard]] Dmabufs dmabufs_for_any_thread() const noexcept {
        return Dmabufs(*engine_->memory);
    }
    /// The process's account of locked memory, which all clients share.
    [[nodiscard]] static LockedMemory& locked_memory() noexcept {
        return LockedMemory::of_process();
    }
    /// It then refuses dma-bufs and clones. Needs no Use, if no other thread has it.
    void dedicate_to_libnfs() noexcept { serves_libnfs_ = true; }
    /// Counts payload bytes that a front end has copied.
    void count_copied(std::size_t bytes) noexcept {
        transport().own_counters().copied_bytes += bytes;
    }

    // ---- Status: client_status.cpp ----

    /// `connection` is an index or XPRTRDMA_ALL. Both throw Error if there is no such connection.
    [[nodiscard]] xprtrdma_status status(int connection) const;
    [[nodiscard]] Counters counters(int connection) const;
    /// The payload to use now: the option, or more if the server and locked memory allow it.
    [[nodiscard]] std::size_t max_payload() const noexcept {
        return if_there_is_room(payload_limit_.proven());
    }
    /// The address of the first path that has worked.
    [[nodiscard]] Address server_address() const noexcept;

    // These need no Use.
    /// In a child, does what its first Use would. Throws Error.
    void connect_anew_if_inherited() { own_engine(); }
    [[nodiscard]] const Options& options() const noexcept { return options_; }
    /// Whether this is a child process that has not yet used it.
    [[nodiscard]] bool inherited() const noexcept { return fork_guard_.inherited(); }

private:
    /// Marks this thread as running an XDR routine for a client. That may call on another.
    class InRoutine : xprtrdma::Immovable {
    public:
        explicit InRoutine(const Client& client) noexcept
            : client_(client), outer_(std::exchange(innermost, this)) {}
        ~InRoutine() { innermost = outer_; }
        [[nodiscard]] static bool of(const Client& client) noexcept;

    private:
        static inline thread_local constinit const InRoutine* innermost = nullptr;
        const Client& client_;
        const InRoutine* outer_;
    };

    /// All that belongs to one process. A child leaves its parent's alone, and makes another.
    struct Engine {
        /// With an `original`, its provider is a clone of that one's.
        Engine(Client& client, const xprt::RoutePlan& routes,
               std::shared_ptr<mr::ServerMemory> server_memory, xprt::Transport::State initial,
               const Engine* original);

        const std::shared_ptr<mr::ServerMemory> memory;
        Bindings bindings;
        std::deque<Submission> submissions;
        Stack<Submission> idle;

        Poller poller;
        SystemTimer timer{poller};
        TimerWakeup wakeup{timer};
        std::unique_ptr<xprt::Provider> provider;
        std::unique_ptr<Publisher> publisher;
        xprt::Transport transport;
        EventLoop loop;
    };

    Client(xprt::RoutePlan routes, Options options, Kind kind, const Engine* original);

    // client_opening.cpp
    static Owner open(const xprt::RoutePlan& routes, const Options& options, Kind kind,
                      const Engine* original);
    [[nodiscard]] xprt::RoutePlan routes_to_try() const;

    Engine& own_engine() {
        fork_guard_.renew_if_inherited([this] { restart_in_child(); });
        return *engine_;
    }
    XPRTRDMA_SLOW_PATH void restart_in_child();
    [[nodiscard]] xprt::Transport& transport() const noexcept { return engine_->transport; }
    [[nodiscard]] std::span<const xprt::Path> chosen_paths(int connection) const;
    [[nodiscard]] bool in_callback() const noexcept;
    /// `payload`, or the option's value if locked memory is too short for more.
    [[nodiscard]] std::size_t if_there_is_room(std::size_t payload) const noexcept;
    XPRTRDMA_SLOW_PATH void take_limits(const CallShape& shape, MutableBytes results) noexcept;

    Submission& draft(const xprtrdma_call& call, Resend resend, const History& history);
    XPRTRDMA_SLOW_PATH PendingCall refuse(Submission& submission, int code);
    XPRTRDMA_SLOW_PATH void prepare_and_check(Submission& submission, const xprtrdma_call& call,
                                              Resend resend);
    void complete(xprt::Call& call) noexcept override;
    xprtrdma_reply conclude(Submission& call) noexcept;
    void resume(xprt::Call& call) noexcept override {
        loop().threads().wake(*static_cast<Submission&>(call).waiter);
    }
    void recycle(xprt::Call& call) noexcept override {
        engine_->idle.push(static_cast<Submission&>(call));
    }
    std::size_t answer(Bytes call, MutableBytes reply) noexcept override;
    void connection_changed(std::size_t path, bool up) noexcept override;

    const Options options_;
    const Kind kind_;
    /// What a clone dials. It does not change once the client is open.
    xprt::RoutePlan routes_;
    PayloadLimit payload_limit_{options_};
    bool serves_libnfs_ = false;
    /// Whether the next call has to be checked against ro, or against a pasted vers= or sec=.
    bool unchecked_ = options_.read_only || options_.expected;
    bool has_connected_ = false;
    ForkGuard fork_guard_;
    // These are changed under a ForkLock, since a child goes on using them.
    CallbackPrograms callback_programs_;
    xprtrdma_connection_fn connection_watcher_ = nullptr;
    void* watcher_context_ = nullptr;

    /// Linux's duplicate reply cache does not tell the processes of a host apart, so each starts
    /// elsewhere.
    std::atomic<std::uint32_t> next_xid_;
    std::unique_ptr<Engine> engine_;
    AfterFork draw_new_xid_;
};

/// Throws Error inside the log function, which a transport calls half way through its work.
inline void check_outside_log() {
    if (Log::in_sink()) {
        throw Error(EDEADLK, "the log function cannot use a transport; keep the text and return");
    }
}

/// The client that a public function was given. Throws Error if it cannot be used.
inline Client& client_of(xprtrdma_transport* transport) {
    check_outside_log();
    return static_cast<Client&>(*required(transport, "the transport"));
}

/// Runs `body(Client&)` for a public function: guarded, and holding a Use.
template <typename Body>
int with_client(xprtrdma_transport* transport, Body body) noexcept {
    return guarded([&] {
        Client& client = client_of(transport);
        const Client::Use use(client);
        return body(client);
    });
}

}  // namespace xprtrdma::rpc
