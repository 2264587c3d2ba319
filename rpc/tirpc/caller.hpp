#pragma once

#include "rpc/tirpc/blocking_call.hpp"

namespace xprtrdma::rpc::tirpc {

/// What stands behind a CLIENT: blocking calls, from any number of threads.
class Caller : Immovable {
public:
    /// It is a cancellation point. Throws Error.
    Caller(const char* host, std::uint32_t program, std::uint32_t version, const Options& options);
    ~Caller();

    /// The program and version in `invocation` are filled in here. A failure also becomes this
    /// thread's last error. Throws Error inside a callback. If the thread is cancelled, so is the
    /// call.
    rpc_err call(Invocation& invocation, const timeval& timeout);
    /// As clnt_control. Throws Error.
    bool control(unsigned request, void* info);

    /// The result of the latest call from any thread.
    [[nodiscard]] rpc_err last_result();
    [[nodiscard]] Client& client() noexcept { return *client_; }
    [[nodiscard]] AUTH* no_auth() const noexcept { return no_auth_; }
    [[nodiscard]] const Address& server() const noexcept { return server_; }

private:
    /// The calls of one process's threads. A child leaves its parent's alone, and makes another.
    struct Calls {
        /// Held for a whole RPCSEC_GSS call, whose refresh calls on the same CLIENT again.
        std::recursive_timed_mutex gss_turn;

        // These are under the client's lock.
        std::deque<BlockingCall> all;
        std::vector<BlockingCall*> idle;
        /// Calls that nobody waits for. They hold a credit and buffers until they end.
        std::vector<BlockingCall*> detached;
    };

    Duration time_allowed(const timeval& timeout) noexcept;
    std::unique_lock<std::recursive_timed_mutex> take_gss_turn(const timeval& timeout);
    rpc_err send_and_wait(const Invocation& invocation, BlockingCall& call, Time deadline);
    rpc_err send_only(const Invocation& invocation, BlockingCall& call, Time deadline);
    XPRTRDMA_SLOW_PATH void take_back(BlockingCall& call) noexcept;
    std::uint32_t next_xid() noexcept { return last_xid_ = client_->next_xid(); }
    BlockingCall& idle_call();

    AUTH* const no_auth_;
    ForkGuard fork_guard_;
    std::unique_ptr<Calls> calls_ = std::make_unique<Calls>();

    // These are under the client's lock.
    std::uint32_t program_;
    std::uint32_t version_;
    std::uint32_t last_xid_ = 0;
    timeval timeout_{25, 0};
    bool timeout_fixed_ = false;
    rpc_err last_result_{};

    /// After `calls_`, so that closing it can still end them.
    Client::Owner client_;
    const Address server_;
};

}  // namespace xprtrdma::rpc::tirpc
