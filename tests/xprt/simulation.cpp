#include "tests/xprt/simulation.hpp"

#include <algorithm>
#include <random>

#include "tests/xprt/rig.hpp"

namespace model {
namespace {

class Simulation {
public:
    explicit Simulation(std::uint64_t seed) : random_(seed), side_random_(~seed) {}
    Counters run();

private:
    // The standard's distributions differ between libraries, and its engines do not.
    std::uint32_t below(std::size_t limit) { return static_cast<std::uint32_t>(random_() % limit); }
    bool one_in(std::size_t odds) { return odds != 0 && below(odds) == 0; }
    template <typename T>
    T pick(std::initializer_list<T> choices) {
        return choices.begin()[below(choices.size())];
    }
    template <typename Range>
    auto& any(Range& range) {
        return range[below(range.size())];
    }

    void configure();
    void configure_peer();
    int failure(Step step);
    std::uint32_t size();
    void submit();
    void cancel();
    void step();
    void disturb();
    void turn_away();
    void run_orphans();
    void call_back(Link& link);
    void lie(const Server::Call& call);
    void distort(Message& message);
    void check_idle();
    void finish();

    std::mt19937_64 random_;
    /// Drawing from this one leaves the numbers of the other as they are for a recorded seed.
    std::mt19937_64 side_random_;
    // Each life has only some kinds of trouble, so that none hides the others. 0 means never.
    unsigned failure_odds_ = 0;
    unsigned cut_odds_ = 0;
    unsigned outage_odds_ = 0;
    unsigned lie_odds_ = 0;
    unsigned cancel_odds_ = 0;
    unsigned submit_odds_ = 0;
    unsigned wait_odds_ = 0;
    unsigned dmabuf_odds_ = 0;
    unsigned burst_ = 1;
    bool binds_ = true;
    std::vector<Server::Call> past_calls_;
    std::vector<Data> past_messages_;
    Rig rig_;
};

void Simulation::configure() {
    xprt::Settings& settings = rig_.settings;
    using Wanted = mr::StrategyWanted;
    settings.memory = {pick({Wanted::automatic, Wanted::frwr, Wanted::fmr, Wanted::prereg}),
                       pick({4 * kib, 16 * kib}),
                       pick({mib, 256 * mib}),
                       pick({0 * kib, 3 * kib, mib}),
                       pick({0 * kib, 3 * kib, mib}),
                       pick({0 * kib, 3 * kib, mib})};
    settings.memory.remote_invalidation = !one_in(4);
    settings.memory.bounce_copy = settings.memory.prereg_copy;
    if (settings.memory.strategy == Wanted::prereg && side_random_() % 2 == 0) {
        settings.memory.strategy = Wanted::bounce;
    }
    settings.inline_size = pick({kib, 2 * kib, 4 * kib, 4 * kib, 64 * kib});
    settings.slots = pick({1U, 3U, 16U, 128U});
    settings.max_queue = pick({4U, 4096U, 4096U});
    settings.pad = one_in(4);
    settings.hard = !one_in(3);
    settings.timeo = pick<Duration>({100ms, 60s});
    settings.retrans = below(3);
    settings.callback_slots = pick({1U, 8U});
    rig_.one_route = one_in(3);

    Fabric& fabric = rig_.fabric;
    fabric.limits = {pick({49U, 56U, 1024U}), pick({26U, 1024U}), pick({0U, 256U})};
    fabric.devices.resize(1 + below(2));
    fabric.pin_limit = one_in(4) ? (280 + below(400)) * kib : SIZE_MAX;
    fabric.fail = [this](Step step, unsigned) { return failure(step); };
    fabric.sends_first = [this] { return one_in(2); };
    binds_ = settings.memory.strategy != Wanted::automatic || !one_in(4);
    configure_peer();
    Habits& habits = rig_.server.habits;
    habits.most_write_segments = pick({16U, 16U, 16U, 1U});
    habits.placed_pad = pick({Pad::none, Pad::right, Pad::length_modulo_4});
    habits.ignores_write_chunk = one_in(4);

    failure_odds_ = pick({0U, 0U, 20U, 200U});
    cut_odds_ = pick({0U, 10U, 100U});
    outage_odds_ = pick({0U, 0U, 0U, 15U});
    lie_odds_ = pick({0U, 0U, 3U, 20U});
    cancel_odds_ = pick({0U, 4U, 30U});
    submit_odds_ = pick({0U, 3U});
    wait_odds_ = pick({0U, 2U, 10U});
    dmabuf_odds_ = pick({0U, 0U, 2U, 20U});
    burst_ = pick({1U, 1U, 4U, 4U, 40U});
    rig_.slow_threads = side_random_() % 3 != 0;
    rig_.inside = [this](Job*) {
        if (one_in(submit_odds_)) {
            submit();
        }
        cancel();
    };
    rig_.start(pick({1U, 1U, 2U, 3U}));
}

void Simulation::configure_peer() {
    const unsigned send = pick({1U, 2U, 4U, 256U});
    const unsigned receive = pick({1U, 2U, 4U, 256U});
    rig_.fabric.private_data = one_in(5) ? Data{} : Server::private_data(send, receive);
    rig_.server.grant = pick({0U, 2U, 8U, 64U, 64U, UINT32_MAX});
    rig_.server.invalidates = one_in(2);
    rig_.server.prefers_reply_chunk = one_in(2);
}

int Simulation::failure(Step step) {
    if (step == Step::bind && !binds_) {
        return EOPNOTSUPP;
    }
    if (step == Step::connect && one_in(failure_odds_)) {
        return ESTALE;
    }
    // Windows are allocated in batches, each of which one failure undoes.
    return one_in(failure_odds_ * (step == Step::window ? 32UL : 1UL))
               ? pick({ENOMEM, EIO, EAGAIN, EFAULT})
               : 0;
}

/// Mostly small, or near a threshold or a page.
std::uint32_t Simulation::size() {
    const std::uint32_t edge = pick({1024U, 2048U, 4096U});
    switch (below(6)) {
    case 0:
        return below(12'000);
    case 1:
    case 2:
        return edge + 8 - below(200);
    default:
        return below(64);
    }
}

void Simulation::submit() {
    if (rig_.jobs.size() >= 120) {
        return;
    }
    Order order;
    Shape& shape = order.shape;
    shape.head = 28 + (one_in(6) ? size() : below(100)) / 4 * 4;
    shape.item = one_in(2) ? size() : 0;
    shape.tail = one_in(4) ? size() / 4 * 4 : 0;
    order.destination = one_in(2) ? size() : 0;
    shape.result = one_in(3) ? below(order.destination + 1) : order.destination;
    order.max_reply = 8 + (one_in(3) ? size() : below(100)) / 4 * 4;
    shape.reply = one_in(3) ? 8 + below(order.max_reply - 7) / 4 * 4 : order.max_reply;
    shape.reply += one_in(50) ? 2000 : 0;
    order.pieces = pick({1U, 1U, 2U, 5U, 16U, 20U});
    order.gap = pick({0U, 1U, 8U});
    order.offset = below(4096);
    order.registered = one_in(3);
    // The upper layer would refuse a long call that lay in a dma-buf.
    order.dmabuf = one_in(dmabuf_odds_) && (shape.item > 0 || shape.head + shape.tail < 300);
    order.timeout = pick<Duration>({0s, 0s, 0s, 50ms, 100s});
    order.resend = !one_in(4) ? Resend::transport : one_in(2) ? Resend::nobody : Resend::upper;
    order.times_out_at_timeo = order.timeout == 0s || one_in(2);
    order.more = one_in(3);
    order.staged = order.pieces == 1 && one_in(2);
    order.xid =
        one_in(12) && !rig_.jobs.empty() ? (one_in(2) ? rig_.jobs.back() : any(rig_.jobs)).xid : 0;
    // The server's books go by XID, so they could not tell two such calls apart.
    if (std::ranges::count(rig_.unlocked, order.xid, &Job::xid) > 0) {
        order.xid = 0;
    }
    rig_.submit(order);
}

void Simulation::cancel() {
    if (one_in(cancel_odds_) && !rig_.unfinished.empty()) {
        rig_.cancel(*any(rig_.unfinished));
    }
}

void Simulation::step() {
    Server& server = rig_.server;
    Link* link = rig_.fabric.links.empty() ? nullptr : any(rig_.fabric.links);
    const std::uint32_t action = below(20);
    unsigned count = 1 + below(burst_);
    // Every kind of trouble can befall the transport while a thread is away from its lock.
    if (!rig_.unlocked.empty() && side_random_() % 3 == 0) {
        rig_.relock(*rig_.unlocked[side_random_() % rig_.unlocked.size()]);
    }
    if (action < 2) {
        // As the owners do, it submits nothing until a path is up.
        while (count-- > 0 && rig_.transport->state() != xprt::Transport::State::opening) {
            submit();
        }
    } else if (action < 7) {
        for (count *= 4; count-- > 0 && link != nullptr && link->work();) {
        }
    } else if (action < 9) {
        (void)(link != nullptr && link->acknowledge());
    } else if (action < 12) {
        while (count-- > 0 && !server.calls.empty()) {
            const Server::Call call = server.take(below(server.calls.size()));
            one_in(lie_odds_) ? lie(call) : server.answer(call);
            if (lie_odds_ != 0) {
                past_calls_.push_back(call);
            }
        }
    } else if (action < 15) {
        rig_.wake();
    } else if (action < 17) {
        rig_.settle();
        check_idle();
    } else if (action < 18) {
        if (link != nullptr && link->alive()) {
            call_back(*link);
        }
    } else {
        disturb();
    }
    rig_.check();
}

void Simulation::disturb() {
    Fabric& fabric = rig_.fabric;
    cancel();
    if (one_in(cut_odds_) && !fabric.links.empty()) {
        any(fabric.links)->cut(pick({ECONNRESET, ECONNRESET, ENETDOWN}));
    }
    if (one_in(cut_odds_ * 4UL)) {
        fabric.remove_device(below(fabric.devices.size()));
    }
    if (one_in(outage_odds_)) {
        turn_away();
    }
    run_orphans();
    if (one_in(4) && !rig_.unfinished.empty()) {
        const Job& job = *any(rig_.unfinished);
        MUST(!job.order.registered || rig_.deregister(job) == EBUSY);
    }
    fabric.black_hole = one_in(cut_odds_);
    if (one_in(wait_odds_) || fabric.links.empty()) {
        rig_.clock.time += pick<Duration>({1ms, 15ms, 15ms, 120ms, 1100ms, 11s, 61s});
    }
    if (one_in(10)) {
        configure_peer();
    }
    if (one_in(15)) {
        rig_.accept_callbacks();
    }
    if (one_in(15)) {
        rig_.transport->process(true);
    }
}

/// For a while the server accepts connections and drops them: at any call, or at one call only.
void Simulation::turn_away() {
    Server& server = rig_.server;
    const bool at_any = rig_.unfinished.empty() || one_in(2);
    const std::uint32_t fatal = at_any ? 0 : any(rig_.unfinished)->xid;
    rig_.pass(pick<Duration>({100ms, 3s}), [&] {
        for (; !server.calls.empty(); rig_.settle()) {
            const Server::Call call = server.take();
            at_any || call.xid == fatal ? call.link->cut() : server.answer(call);
        }
    });
}

/// The server goes on with the calls of connections that have ended. None can reach its chunks,
/// even if it has been resent and is still unfinished.
void Simulation::run_orphans() {
    for (const Message& call : std::exchange(rig_.server.orphans, {})) {
        for (const Piece& piece : call.pieces()) {
            MUST(!rig_.fabric.exposed.contains(piece.handle));
        }
    }
}

void Simulation::call_back(Link& link) {
    const std::uint32_t xid = rig_.unfinished.empty() ? 1 : any(rig_.unfinished)->xid;
    Message message{.xid = xid, .credit = below(200), .body = words({xid, 0, 2})};
    if (one_in(5)) {
        message.reads = {{1, 4, 0, 12}};
    }
    one_in(lie_odds_ * 4UL) ? rig_.server.lie(link, message.encode())
                            : void(rig_.server.call_back(link, message));
}

/// Changes what a well-formed message means.
void Simulation::distort(Message& message) {
    Pieces* chunk = !message.writes.empty() && one_in(2) ? message.writes.data()
                    : message.reply                      ? &*message.reply
                                                         : &message.reads;
    switch (below(7)) {
    case 0:
        message.xid = any(rig_.jobs).xid;
        break;
    case 1:
        message.proc = below(6);
        break;
    case 2:
        chunk->push_back(chunk->empty() ? Piece{1, 4} : Piece(any(*chunk)));
        break;
    case 3:
        std::ranges::reverse(*chunk);
        break;
    case 4:
        message.writes.resize(below(3), *chunk);
        break;
    case 5:
        message.reply = message.reply ? std::nullopt : std::optional(*chunk);
        break;
    default:
        message = {message.xid, 1, 1, rdma_error, {}, {}, {}, words({below(4), 2, 3})};
    }
}

void Simulation::lie(const Server::Call& call) {
    Server& server = rig_.server;
    Link& link = *call.link;
    Message message = server.run(call);
    server.lied_about.insert(call.xid);
    std::optional<std::uint32_t> key = server.key_to_invalidate(call);
    const Server::Call& other = !server.calls.empty() && one_in(2) ? any(server.calls)
                                : !past_calls_.empty()             ? any(past_calls_)
                                                                   : call;
    const Pieces others = other.pieces();
    const std::uint32_t kind = below(8);
    if (kind < 2) {
        distort(message);
    }
    Data bytes = message.encode();
    past_messages_.push_back(bytes);
    if (kind == 2 || kind == 3) {
        std::byte* field = &bytes[below(std::min<std::size_t>(bytes.size() / 4, 30)) * 4UL];
        const std::uint32_t truth = load32(field);
        store32(field, pick({0U, 1U, 2U, truth + 1, truth - 1, truth + 4, 1U << 28, UINT32_MAX}));
    } else if (kind == 4) {
        bytes.resize(below(std::min<std::size_t>(bytes.size(), 100)));
    } else if (kind == 5) {
        server.lie(link, any(past_messages_));
    } else if (kind == 6 && !others.empty()) {
        key = any(others).handle;
    } else if (kind == 7 && !others.empty() && rig_.fabric.standing.empty()) {
        // It lands only if that call is still open to it. A standing key always is.
        const Piece& piece = any(others);
        server.lied_about.insert(other.xid);
        if (std::byte* sink =
                link.reach(piece.handle, piece.offset, piece.length, mr::Access::remote_write)) {
            std::memset(sink, 0xee, piece.length);
        }
    }
    server.lie(link, bytes, key);
}

/// The owner is about to sleep, so nothing that it could do may be left undone.
void Simulation::check_idle() {
    for (const Job* job : rig_.unfinished) {
        const Duration timeout = job->order.timeout;
        MUST(timeout == 0s || (rig_.clock.time < job->submitted + timeout &&
                               rig_.clock.due <= job->submitted + timeout));
        MUST(!rig_.server.answered.contains(job->xid) || rig_.server.lied_about.contains(job->xid));
    }
    const bool short_of_memory = rig_.counters().memory_waits > 0;
    // Such a call waits for the calls in flight on a connection that offers remote invalidation.
    const bool dmabuf_waits = std::ranges::any_of(rig_.unfinished, [](const Job* job) {
        return job->call->request.uses_dmabuf() && job->call->state == xprt::Call::State::queued;
    });
    const auto busy = [](const xprt::Path& path) {
        return path.up() && path.connection()->in_flight() > 0;
    };
    const bool draining = dmabuf_waits && std::ranges::any_of(rig_.transport->paths(), busy);
    const auto resting = static_cast<std::size_t>(
        std::ranges::count(rig_.unfinished, xprt::Call::State::resting,
                           [](const Job* job) { return job->call->state; }));
    MUST(resting == 0 || rig_.clock.due <= rig_.clock.time + 10s);
    for (const xprt::Path& path : rig_.transport->paths()) {
        MUST(path.connection() == nullptr || path.connection()->room() == 0 ||
             rig_.transport->queued() == resting || short_of_memory || draining);
    }
    for (Link* link : rig_.fabric.links) {
        MUST(link->abused || rig_.server.unanswered_callbacks(*link) == 0);
    }
}

/// Once the trouble stops, every call ends, every path returns, and the timer falls silent.
void Simulation::finish() {
    failure_odds_ = cancel_odds_ = submit_odds_ = 0;
    rig_.slow_threads = rig_.fabric.black_hole = false;
    rig_.fabric.pin_limit = SIZE_MAX;
    const bool roomy = rig_.settings.memory.max_pinned > mib;
    const auto busy = [&] { return roomy ? rig_.clock.due != never : !rig_.unfinished.empty(); };
    rig_.serve();
    for (unsigned rings = 0; busy(); ++rings) {
        check_idle();
        MUST(rings < 10'000 && rig_.clock.due != never);
        rig_.clock.time = rig_.clock.due;
        rig_.serve();
    }
    MUST(rig_.unfinished.empty());
    if (roomy && rig_.transport->state() == xprt::Transport::State::open) {
        MUST(std::ranges::all_of(rig_.transport->paths(), &xprt::Path::up));
        MUST(rig_.fabric.exposed.empty());
    }
}

Counters Simulation::run() {
    configure();
    const char* strategy = nullptr;
    for (unsigned steps = 20 + below(300); steps > 0; --steps) {
        step();
        if (rig_.transport->state() == xprt::Transport::State::closed) {
            MUST(rig_.transport->last_fault());
            break;
        }
        if (rig_.transport->state() == xprt::Transport::State::open) {
            strategy = strategy != nullptr ? strategy : rig_.transport->strategy();
            MUST(strategy == rig_.transport->strategy());
        }
    }
    if (!one_in(4)) {
        finish();
    }
    rig_.close();
    return rig_.counters();
}

}  // namespace

Counters simulate(std::uint64_t seed) {
    return Simulation(seed).run();
}

}  // namespace model
