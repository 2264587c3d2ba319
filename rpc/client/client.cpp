// How a Client makes calls, and waits for them.

#include "rpc/client/client.hpp"

#include <fcntl.h>

#include <climits>

#include "rpc/client/expectation.hpp"

namespace xprtrdma::rpc {
namespace {

using namespace std::chrono_literals;

/// While spinning finds every reply, timers and connection events are looked at this often.
constexpr Duration poll_interval = 100ms;
/// While guessing finds replies, they are looked at once in this many rounds.
constexpr int guesses_in_a_row = 64;

}  // namespace

XPRTRDMA_FAST_PATH PendingCall Client::submit(const xprtrdma_call& call, Resend resend,
                                              const History& history) {
    Submission& submission = draft(call, resend, history);
    submission.request.staged = false;
    const int code = transport().submit(submission, (call.flags & XPRTRDMA_MORE) != 0);
    return code == 0 ? PendingCall(submission) : refuse(submission, code);
}

XPRTRDMA_FAST_PATH PendingCall Client::submit(const xprtrdma_call& call, Resend resend,
                                              const History& history,
                                              LeaderFollower::Waiter& waiter) {
    Submission& submission = draft(call, resend, history);
    submission.request.staged = true;
    submission.waiter = &waiter;
    const bool reserved = transport().reserve(submission);
    if (reserved) {
        engine_->threads.unlocked([&] { submission.loans.prepare(); });
    }
    // Threads that were woken together post together: the last to get up flushes for all.
    const bool more = engine_->threads.any_rising();
    const int code = reserved ? transport().submit_prepared(submission, more)
                              : transport().submit(submission, more);
    return code == 0 ? PendingCall(submission) : refuse(submission, code);
}

/// Takes an idle Submission, and fills it in. Throws Error.
Submission& Client::draft(const xprtrdma_call& call, Resend resend, const History& history) {
    Engine& engine = *engine_;
    if (engine.idle.empty()) {
        engine.idle.push(engine.submissions.emplace_back());
    }
    Submission& submission = engine.idle.front();
    submission.history = history;
    if (unchecked_ || dmabufs()) {
        prepare_with_care(submission, call, resend);
    } else {
        submission.prepare(call, resend, engine.bindings, options_);
    }
    return engine.idle.pop();
}

/// `code` is the transport's. Throws Error, unless the queue is merely full.
PendingCall Client::refuse(Submission& submission, int code) {
    engine_->idle.push(submission);
    if (code == EEXIST) {
        throw Error(code, "XID %#x belongs to an unfinished call; use xprtrdma_next_xid",
                    submission.request.xid);
    }
    if (code == ESHUTDOWN) {
        throw Error(code, "the transport is being closed");
    }
    if (code == ENOMEM) {
        throw std::bad_alloc();
    }
    return {};
}

void Client::prepare_with_care(Submission& submission, const xprtrdma_call& call, Resend resend) {
    submission.prepare_with_dmabufs(call, resend, bindings(), options_, dmabufs());
    const Scatter& message = submission.request.message;
    // The libnfs front end does this itself, and can also see into its encrypted calls.
    const bool read_only = options_.read_only && !serves_libnfs_;
    if (read_only) {
        const CallHeader header(message);
        check_read_only(header, nfs::outline(header, arguments_of(header, message)));
    }
    unchecked_ = unchecked_ && (!check_call(options_.expected, message) || read_only);
}

XPRTRDMA_FAST_PATH void Client::complete(xprt::Call& call) noexcept {
    auto& submission = static_cast<Submission&>(call);
    Counters& counters = transport().own_counters();
    const bool failed_below = static_cast<bool>(call.outcome.fault);
    const xprtrdma_reply reply = submission.conclude(counters.copied_bytes);
    if (reply.error != 0) {
        counters.bad_replies += failed_below ? 0 : 1;
        transport().report_failure(call);
    }
    // The libnfs front end divides what is too long, so libnfs may use the server's own limits.
    if (const CallShape& shape = submission.shape;
        shape.reports_limits && reply.results > 0 && !serves_libnfs_) {
        nfs::lower_limits(shape.version, shape.procedure, call.outcome.reply.subspan(reply.results),
                          options_.nfs_limits());
    }
    if (engine_->publisher) {
        engine_->publisher->count(submission, reply);
    }

    // A staged call's thread reads its reply later, so its memory stays held until release().
    if (!call.request.staged || reply.error != 0) {
        call.holds.release();
    }
    ++engine_->callbacks_running;
    submission.done(submission.context, &reply);
    --engine_->callbacks_running;
}

void Client::finish(PendingCall call) noexcept {
    engine_->threads.unlocked([&] { call.submission_->finish(); });
    transport().complete_finished(*call.submission_);
}

void Client::register_dmabuf(MutableBytes addresses, int fd, std::uint64_t offset) {
    if (serves_libnfs_) {
        throw Error(EOPNOTSUPP,
                    "cannot register a dma-buf for libnfs, which copies payloads; use a CLIENT or "
                    "xprtrdma_submit");
    }
    if ((address_of(addresses.data()) - offset) % page_size() != 0) {
        throw Error(EINVAL,
                    "cannot register a dma-buf at %p from offset %#llx: both must be equally far "
                    "into a page of %zu bytes",
                    static_cast<void*>(addresses.data()), static_cast<unsigned long long>(offset),
                    page_size());
    }
    Descriptor copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (!copy) {
        throw Error(errno, "cannot duplicate the dma-buf's descriptor, %d: %s", fd,
                    describe(errno));
    }
    transport().register_memory({addresses, std::make_shared<Descriptor>(std::move(copy)), offset});
}

void Client::serve_callbacks(const CallbackPrograms::Program& program) {
    {
        const ForkLock lock;
        callback_programs_.add(program);
    }
    transport().accept_callbacks();
}

std::size_t Client::answer(Bytes call, MutableBytes reply) noexcept {
    ++engine_->callbacks_running;
    const std::size_t length = callback_programs_.answer(call, reply);
    --engine_->callbacks_running;
    return length;
}

void Client::watch_connections(xprtrdma_connection_fn changed, void* context) noexcept {
    const ForkLock lock;
    connection_watcher_ = changed;
    watcher_context_ = context;
}

void Client::connection_changed(std::size_t path, bool up) noexcept {
    if (up && engine_->publisher) {
        engine_->publisher->note_connected(transport(), path);
    }
    const Address& server = transport().paths()[path].route().server;
    if (!std::exchange(has_connected_, true) && options_.url_port != 0 &&
        options_.url_port != server.port() && options_.fallback == Fallback::none) {
        Log(options_.transport.log)
            .say(Level::warning,
                 "ignored port %u, which the program or its URL named, and connected to %s; to "
                 "choose the RDMA port, use port=",
                 options_.url_port, transport().paths()[path].name());
    }
    if (connection_watcher_ != nullptr) {
        ++engine_->callbacks_running;
        connection_watcher_(watcher_context_, static_cast<int>(path), up ? 1 : 0);
        --engine_->callbacks_running;
    }
}

void Client::check_may_wait() const {
    if (engine_->callbacks_running > 0) {
        throw Error(EDEADLK, "a callback cannot wait on its own transport; submit and return");
    }
}

std::size_t Client::process(int timeout_ms, CancelPoint cancel) {
    check_may_wait();
    transport().flush();
    return engine_->threads.take_one_turn(timeout_ms, cancel,
                                          [&] { return lead(timeout_ms, cancel); });
}

// With one connection, what woke the owner is nearly always what did the last time: a reply. To
// assume so saves asking the Poller. A wrong guess costs one system call that finds nothing.
XPRTRDMA_SIDE_PATH std::size_t Client::process_readable() {
    check_may_wait();
    Engine& engine = *engine_;
    return engine.threads.take_one_turn(0, {}, [&] {
        for (;;) {
            const bool guessing = engine.guesses_left > 0;
            if (!guessing) {
                engine.poller.wait(engine.likely_events, 0);
            }
            engine.poller.mark(engine.likely_events);
            const std::size_t completed = transport().process(false);
            const bool usual =
                completed > 0 && engine.likely_events.count == 1 && transport().paths().size() == 1;
            engine.guesses_left = !usual     ? 0
                                  : guessing ? engine.guesses_left - 1
                                             : guesses_in_a_row;
            if (usual || !guessing) {
                return completed;
            }
        }
    });
}

/// One turn of the thread that waits for all.
XPRTRDMA_FAST_PATH std::size_t Client::lead(int timeout_ms, CancelPoint cancel) {
    if (options_.busy_poll > Duration::zero()) {
        cancel.check();
        if (const std::size_t completed = spin(timeout_ms)) {
            return completed;
        }
    }
    Poller::Events events;
    sleep(events, timeout_ms, cancel);
    engine_->poller.mark(events);
    return transport().process(false);
}

void Client::sleep(Poller::Events& events, int timeout_ms, CancelPoint cancel) {
    Engine& engine = *engine_;
    const auto wait = [&] { cancel.during([&] { engine.poller.wait(events, timeout_ms); }); };
    // A thread can be cancelled after the kernel has given it events, which the next leader needs.
    const auto pass_on_events = [&] {
        engine.poller.mark_all();
        engine.wakeup.request();
    };
    undo_if_unwound([&] { engine.threads.unlocked(wait); }, pass_on_events);
}

XPRTRDMA_SIDE_PATH std::size_t Client::spin(int timeout_ms) noexcept {
    Time now = Client::now();
    if (now > engine_->last_poll + poll_interval) {
        engine_->last_poll = now;
        engine_->poller.poll(0);
    }
    const Duration limit = timeout_ms < 0 ? Duration::max() : std::chrono::milliseconds(timeout_ms);
    const Time until = now + std::min(options_.busy_poll, limit);
    for (;; now = Client::now()) {
        const std::size_t completed = transport().process(true);
        if (completed > 0 || now >= until) {
            return completed;
        }
        engine_->threads.unlocked([] {});
    }
}

int Client::milliseconds_to(Time until) noexcept {
    if (until == never) {
        return -1;
    }
    const std::int64_t left = std::chrono::ceil<std::chrono::milliseconds>(until - now()).count();
    return static_cast<int>(std::clamp<std::int64_t>(left, 0, INT_MAX));
}

}  // namespace xprtrdma::rpc
