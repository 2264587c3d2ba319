// How a Client makes calls.

#include "rpc/client/client.hpp"

#include <fcntl.h>

#include "rpc/client/expectation.hpp"

namespace xprtrdma::rpc {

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
        engine_->loop.threads().unlocked([&] { submission.loans.prepare(); });
    }
    // Threads that were woken together post together: the last to run flushes for all.
    const bool more = engine_->loop.threads().any_waking();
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
        prepare_and_check(submission, call, resend);
    } else {
        submission.prepare(call, resend, engine.bindings, options_, payload_limit_);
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

void Client::prepare_and_check(Submission& submission, const xprtrdma_call& call, Resend resend) {
    submission.prepare_with_dmabufs(call, resend, bindings(), options_, payload_limit_, dmabufs());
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
    // Concluding is inside too, since it may run the application's copy to a dma-buf.
    loop().call_back([&] {
        const xprtrdma_reply reply = conclude(submission);
        submission.done(submission.context, &reply);
    });
}

xprtrdma_reply Client::conclude(Submission& call) noexcept {
    Counters& counters = transport().own_counters();
    const bool failed_below = static_cast<bool>(call.outcome.fault);
    const xprtrdma_reply reply = call.conclude(counters.copied_bytes);
    if (reply.error != 0) {
        counters.bad_replies += failed_below ? 0 : 1;
        transport().report_failure(call);
    }
    if (call.shape.reports_limits && reply.results > 0) {
        take_limits(call.shape, call.outcome.reply.subspan(reply.results));
    }
    if (engine_->publisher) {
        engine_->publisher->count(call, reply);
    }

    // A staged call's thread reads its reply later, so its memory stays held until release().
    if (!call.request.staged || reply.error != 0) {
        call.holds.release();
    }
    return reply;
}

void Client::take_limits(const CallShape& shape, MutableBytes results) noexcept {
    const std::size_t payload = if_there_is_room(
        payload_limit_.note_limits(nfs::stated_limits(shape.version, shape.procedure, results)));
    // The libnfs front end divides what is too long, so libnfs may use the server's own limits.
    if (serves_libnfs_) {
        return;
    }
    nfs::lower_limits(shape.version, shape.procedure, results, options_.nfs_limits(payload));
    if (payload > payload_limit_.usual()) {
        PayloadLimit::note_offer();
    }
}

void Client::finish(PendingCall call) noexcept {
    engine_->loop.threads().unlocked([&] { call.submission_->finish(); });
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
    std::size_t length = 0;
    loop().call_back([&] { length = callback_programs_.answer(call, reply); });
    return length;
}

void Client::watch_connections(xprtrdma_connection_fn changed, void* context) noexcept {
    const ForkLock lock;
    connection_watcher_ = changed;
    watcher_context_ = context;
}

void Client::connection_changed(std::size_t path, bool up) noexcept {
    if (up) {
        payload_limit_.note_connection(transport().paths()[path].connection()->has_private_data());
    }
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
        loop().call_back(
            [&] { connection_watcher_(watcher_context_, static_cast<int>(path), up ? 1 : 0); });
    }
}

}  // namespace xprtrdma::rpc
