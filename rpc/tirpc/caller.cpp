#include "rpc/tirpc/caller.hpp"

#include <algorithm>
#include <tuple>

#include "rpc/tirpc/conventions.hpp"

namespace xprtrdma::rpc::tirpc {
namespace {

using namespace std::chrono_literals;

/// As libtirpc's own clients do.
constexpr int max_refreshes = 2;
/// Nothing runs between calls. After this long, see first what has become of the connection.
constexpr Duration stale_after = 100ms;
/// How long clnt_destroy waits for calls that were sent without waiting.
constexpr Duration last_wait = 2s;
/// How often a thread that waits for its turn with RPCSEC_GSS sees whether it has been cancelled.
constexpr Duration cancel_check_interval = 100ms;

AUTH* create_no_auth() {
    // It takes one of libtirpc's locks, which must not be held in a child process.
    const ForkLock lock;
    AUTH* const auth = authnone_create();
    if (auth == nullptr) {
        throw std::bad_alloc();
    }
    return auth;
}

bool is_zero(const timeval& time) {
    return time.tv_sec == 0 && time.tv_usec == 0;
}

/// Makes a call's failure, if it had one, this thread's last error.
void explain(const Invocation& invocation, const BlockingCall& call) noexcept {
    const clnt_stat status = call.error().re_status;
    if (call.fault()) {
        last_error() = call.fault();
    } else if (status != RPC_SUCCESS) {
        last_error().set(status == RPC_CANTENCODEARGS ? EINVAL : EPROTO,
                         "procedure %u of program %u version %u failed: %s", invocation.procedure,
                         invocation.program, invocation.version, clnt_sperrno(status));
    }
}

}  // namespace

Caller::Caller(const char* host, std::uint32_t program, std::uint32_t version,
               const Options& options)
    : no_auth_(create_no_auth()),
      program_(program),
      version_(version),
      client_(Client::open(host, options, Client::Kind::shared)),
      server_(client_->server_address()) {}

Caller::~Caller() {
    if (fork_guard_.inherited()) {
        std::ignore = calls_.release();
        return;
    }
    guarded([&] {
        const Client::Use use(*client_);
        LeaderFollower::Waiter waiter;
        client_->loop().wait(waiter, Client::now() + last_wait, {}, [&] {
            return std::none_of(calls_->detached.begin(), calls_->detached.end(),
                                [](const BlockingCall* one) { return one->pending(); });
        });
    });
}

rpc_err Caller::call(Invocation& invocation, const timeval& timeout) {
    check_outside_log();
    fork_guard_.renew_if_inherited([this] {
        auto own = std::make_unique<Calls>();
        std::ignore = calls_.release();
        calls_ = std::move(own);
    });
    const Time start = Client::now();
    std::unique_lock<std::recursive_timed_mutex> gss_turn;
    if (is_gss(invocation.auth)) {
        gss_turn = take_gss_turn(timeout);
    }
    for (int refreshes = 0;; ++refreshes) {
        rpc_msg refusal;
        {
            const CancelGuard no_cancel;
            const Client::Use use(*client_);
            client_->loop().check_may_wait();
            const Time deadline = start + time_allowed(timeout);
            const Time now = refreshes == 0 && !gss_turn ? start : Client::now();
            invocation.program = program_;
            invocation.version = version_;
            invocation.cancel = no_cancel.point();
            if (now > client_->last_send() + stale_after) {
                client_->loop().process(0);
            }

            BlockingCall& current = idle_call();
            const auto send = [&] {
                return is_zero(timeout) ? send_only(invocation, current, deadline)
                                        : send_and_wait(invocation, current, deadline);
            };
            last_result_ = undo_if_unwound(send, [&] { take_back(current); });
            if (is_zero(timeout)) {
                return last_result_;
            }
            calls_->idle.push_back(&current);
            if (last_result_.re_status != RPC_AUTHERROR || current.refusal() == nullptr ||
                refreshes == max_refreshes) {
                return last_result_;
            }
            refusal = *current.refusal();
        }
        // Without the lock: a refresh may call on this CLIENT.
        if (AUTH_REFRESH(invocation.auth, &refusal) == 0) {
            rpc_err error{};
            _seterr_reply(&refusal, &error);
            return error;
        }
    }
}

/// A timeout set by clnt_control overrides the call's own; a call with none keeps the last.
Duration Caller::time_allowed(const timeval& timeout) noexcept {
    if (!timeout_fixed_ && valid(timeout) && !is_zero(timeout)) {
        timeout_ = timeout;
    }
    // A deadline that has passed already would cost every call its connection.
    return std::max<Duration>(
        std::chrono::seconds(timeout_.tv_sec) + std::chrono::microseconds(timeout_.tv_usec), 1ms);
}

std::unique_lock<std::recursive_timed_mutex> Caller::take_gss_turn(const timeval& timeout) {
    using Clock = std::chrono::system_clock;
    auto until = Clock::now();
    {
        const Client::Use use(*client_);
        client_->loop().check_may_wait();
        until += time_allowed(timeout);
    }
    std::unique_lock turn(calls_->gss_turn, std::defer_lock);
    while (!turn.try_lock_until(std::min(until, Clock::now() + cancel_check_interval))) {
        if (Clock::now() >= until) {
            throw Error(ETIMEDOUT,
                        "the call timed out and was never sent: RPCSEC_GSS allows one "
                        "call at a time; give each thread its own CLIENT");
        }
        pthread_testcancel();
    }
    return turn;
}

rpc_err Caller::send_and_wait(const Invocation& invocation, BlockingCall& call, Time deadline) {
    for (call.start(invocation, next_xid(), deadline, false);; call.restart()) {
        client_->loop().wait(call, never, invocation.cancel, [&] { return !call.must_wait(); });
        call.finish();
        if (!call.handed_back()) {
            break;
        }
    }
    explain(invocation, call);
    return call.error();
}

/// A zero timeout: send the call and return. With no routine for results it is batching.
rpc_err Caller::send_only(const Invocation& invocation, BlockingCall& call, Time deadline) {
    call.start(invocation, next_xid(), deadline, true);
    call.watches_all = true;
    client_->loop().wait(call, never, invocation.cancel,
                         [&] { return !call.pending() || call.sent(); });
    call.watches_all = false;
    calls_->detached.push_back(&call);

    explain(invocation, call);
    rpc_err error = call.error();
    if (error.re_status == RPC_SUCCESS && invocation.decode != nullptr) {
        error.re_status = RPC_TIMEDOUT;
    }
    return error;
}

/// For a thread that has been cancelled. Its arguments and results may be on its stack.
void Caller::take_back(BlockingCall& call) noexcept {
    call.cancel();
    call.watches_all = false;
    calls_->idle.push_back(&call);
}

BlockingCall& Caller::idle_call() {
    if (calls_->idle.empty()) {
        std::erase_if(calls_->detached, [&](BlockingCall* one) {
            if (!one->pending()) {
                calls_->idle.push_back(one);
            }
            return !one->pending();
        });
    }
    if (calls_->idle.empty()) {
        // Room is made now, so that giving one back cannot fail.
        calls_->idle.reserve(calls_->all.size() + 1);
        calls_->detached.reserve(calls_->all.size() + 1);
        return calls_->all.emplace_back(*client_, no_auth_);
    }
    BlockingCall& call = *calls_->idle.back();
    calls_->idle.pop_back();
    return call;
}

rpc_err Caller::last_result() {
    const Client::Use use(*client_);
    return last_result_;
}

}  // namespace xprtrdma::rpc::tirpc
