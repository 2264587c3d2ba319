#include "tests/xprt/rig.hpp"

#include <netinet/in.h>

#include <algorithm>

namespace model {
namespace {

constexpr std::byte filler{0xdd};

bool untouched(Bytes memory) {
    return memory.empty() ||
           (memory[0] == filler && std::memcmp(memory.data(), &memory[1], memory.size() - 1) == 0);
}

std::vector<iovec> cut_up(std::byte*& at, std::size_t length, const Order& order) {
    std::vector<iovec> parts;
    for (std::size_t i = 0; i < order.pieces; ++i) {
        const std::size_t size = length * (i + 1) / order.pieces - length * i / order.pieces;
        parts.push_back({at, size});
        at += size + order.gap;
    }
    return parts;
}

void lay_out(Job& job) {
    const Order& order = job.order;
    const Data call = order.shape.call_bytes(job.xid);
    const std::size_t size = order.offset + call.size() + order.destination +
                             std::size_t{2} * order.pieces * order.gap + 8;
    // Page-aligned, so that what is pinned does not depend on the allocator.
    void* start = nullptr;
    MUST(posix_memalign(&start, page_size(), size) == 0);
    job.storage.reset(static_cast<std::byte*>(start));
    job.memory = {job.storage.get(), size};
    std::ranges::fill(job.memory, filler);
    std::byte* at = job.memory.data() + order.offset;
    job.message = cut_up(at, call.size(), order);
    job.destination = cut_up(at, order.destination, order);
    Scatter(job.message).fill_from(call.data());
}

/// Returns the contents, and leaves filler.
Data take(const Scatter& memory) {
    Data contents(memory.length());
    memory.copy_to(contents.data());
    memory.fill_from(Data(memory.length(), filler).data());
    return contents;
}

void check_reply(const Job& job, const xprt::Outcome& outcome, const Data& placed, bool honest) {
    MUST(outcome.placed <= padded(placed.size()) + 3);
    MUST(outcome.reply.size() >= 8 && load32(outcome.reply.data()) == job.xid);
    if (!honest) {
        return;
    }
    const Results results = job.order.shape.results(job.xid);
    const bool in_chunk = outcome.placed > 0;
    MUST(Data(outcome.reply.begin(), outcome.reply.end()) ==
         (in_chunk ? results.without_item() : results.with_item(Pad::right)));
    Data result = in_chunk ? results.item : Data{};
    MUST(outcome.placed >= result.size() && outcome.placed <= result.size() + 3);
    result.resize(outcome.placed);
    result.resize(placed.size(), filler);
    // An earlier connection, with a lower threshold, may have had a Write chunk.
    MUST(placed == result || (!in_chunk && job.sends > 1));
}

}  // namespace

Rig::Rig() {
    fabric.private_data = Server::private_data(4, 4);
    server.on_call = [this](Link& on, const Message& message) { note_call(on, message); };
    server.on_drop = [this](const Link& link) { check_drop(link); };
}

Rig::~Rig() {
    if (transport) {
        close();
        MUST(counters().pinned_bytes == 0);
    }
}

void Rig::start(unsigned paths) {
    xprt::RoutePlan routes;
    for (unsigned port = 1; port <= paths; ++port) {
        const sockaddr_in address{AF_INET,
                                  htons(static_cast<std::uint16_t>(one_route ? 1 : port)),
                                  {htonl(INADDR_LOOPBACK)},
                                  {}};
        routes.push_back({{Address(reinterpret_cast<const sockaddr*>(&address)), {}}});
    }
    server.pads = settings.pad;
    fabric.allows_standing_keys = may_use_standing_keys(settings.memory);
    transport.emplace(settings, routes, process.server_memory(settings.memory),
                      xprt::Transport::Environment{fabric, clock, wakeup, *this});
}

void Rig::open(unsigned paths) {
    start(paths);
    settle();
    for (unsigned i = 0; i < paths; ++i) {
        submit();
    }
    serve();
    MUST(unfinished.empty() && fabric.links.size() == paths);
    fabric.posts.clear();
}

Job& Rig::submit(const Order& order) {
    Job& job = jobs.emplace_back();
    job.order = order;
    job.order.destination = std::max(order.destination, order.shape.result);
    job.order.max_reply = order.max_reply > 0 ? order.max_reply : order.shape.reply;
    job.xid = order.xid != 0 ? order.xid : next_xid_ += next_xid_ == UINT32_MAX ? 2 : 1;
    lay_out(job);
    if (order.registered || order.dmabuf) {
        try {
            transport->register_memory(
                {job.memory, order.dmabuf ? std::make_shared<Descriptor>() : nullptr});
            job.order.registered = true;
        } catch (const Error&) {
            job.order.registered = job.order.dmabuf = false;
        }
    }
    if (free_records_.empty()) {
        free_records_.push_back(&records_.emplace_back());
    }
    Record& record = *free_records_.back();
    free_records_.pop_back();
    record.job = &job;
    job.call = &record;
    record.request = {job.xid,
                      Scatter(job.message),
                      {order.shape.head, order.shape.item},
                      job.order.destination,
                      Scatter(job.destination),
                      job.order.max_reply,
                      order.resend,
                      order.times_out_at_timeo,
                      job.order.dmabuf && order.shape.item > 0,
                      job.order.dmabuf && job.order.destination > 0,
                      order.staged};
    record.history = order.history;
    if (order.staged && transport->reserve(record)) {
        record.loans.prepare();
        unlock(job, [this, &record] { enqueue(record, true); });
        if (!slow_threads || closed_) {
            relock(job);
        }
    } else {
        enqueue(record, false);
    }
    return job;
}

void Rig::unlock(Job& job, std::function<void()> next_step) {
    job.next_step = std::move(next_step);
    unlocked.push_back(&job);
}

void Rig::relock(Job& job) {
    MUST(std::erase(unlocked, &job) == 1);
    std::exchange(job.next_step, {})();
}

void Rig::relock_all() {
    while (!unlocked.empty()) {
        relock(*unlocked.front());
    }
}

void Rig::enqueue(Record& record, bool prepared) {
    Job& job = *record.job;
    const Order& order = job.order;
    job.submitted = clock.time;
    if (order.timeout > 0s) {
        record.history.deadline = clock.time + order.timeout;
    }
    const bool in_use =
        std::ranges::any_of(unfinished, [&](const Job* other) { return other->xid == job.xid; });
    if (!in_use) {
        server.answered.erase(job.xid);
        server.refused.erase(job.xid);
    }
    unfinished.push_back(&job);
    held_.push_back(&job);
    acting_on_ = job.xid;
    const int code = prepared ? transport->submit_prepared(record, order.more)
                              : transport->submit(record, order.more);
    acting_on_.reset();
    if (code != 0) {
        job.code = code;
        std::erase(unfinished, &job);
        std::erase(held_, &job);
        give_up_memory(job);
        free_records_.push_back(&record);
        check_refusal(code, in_use);
    } else {
        MUST(!in_use && unfinished.size() <= settings.max_queue);
    }
}

void Rig::cancel(Job& job) {
    job.cancelled = true;
    acting_on_ = job.xid;
    MUST(transport->cancel(job.xid) && job.code == ECANCELED);
}

int Rig::deregister(const Job& job) {
    try {
        transport->deregister_memory(job.memory.data());
        return 0;
    } catch (const Error& error) {
        return error.fault().code();
    }
}

void Rig::accept_callbacks() {
    server.callback_credits = settings.callback_slots;
    transport->accept_callbacks();
}

void Rig::close() {
    relock_all();
    closed_ = true;
    transport->close();
    MUST(held_.empty() && fabric.links.empty() && fabric.pinned == 0);
}

// The call has left the queue, so its XID is free and it cannot be cancelled.
void Rig::resume(xprt::Call& call) noexcept {
    Job& job = *static_cast<Record&>(call).job;
    MUST(std::erase(unfinished, &job) == 1 && call.awaits_thread());
    const auto complete = [this, &job, &call] {
        unfinished.push_back(&job);
        transport->complete_finished(call);
    };
    unlock(job, [this, &job, &call, complete] {
        call.finish();
        unlock(job, complete);
    });
}

void Rig::complete(xprt::Call& call) noexcept {
    MUST(call.state == xprt::Call::State::done || call.abandoned);
    call.holds.release();
    Job& job = *static_cast<Record&>(call).job;
    const xprt::Outcome& outcome = call.outcome;
    acting_on_.reset();
    MUST(std::erase(unfinished, &job) == 1);
    job.code = outcome.fault.code();
    job.text = outcome.fault.text();
    job.ended = clock.time;
    job.history = call.history;
    job.handed_back = call.handed_back();
    job.refused = was_refused(job);
    MUST(outcome.sent == (job.sends > 0));
    check_fence(job, outcome);
    // Only a cancel leaves a call on a connection, from which the server could yet receive it.
    MUST(job.cancelled || server.links_awaiting(job.xid) == 0);

    MUST(take(Scatter(job.message)) == job.order.shape.call_bytes(job.xid));
    const Data placed = take(Scatter(job.destination));
    MUST(untouched(job.memory));
    give_up_memory(job);
    const bool honest = !server.lied_about.contains(job.xid);
    // The reply must outlast whatever the upper layer does.
    inside(&job);
    MUST(outcome.fault.code() == job.code && outcome.fault.text() == job.text);
    job.code == 0 ? check_reply(job, outcome, placed, honest) : check_failure(job);
    if (job.code == 0 && call.request.staged) {
        unlock(job, [this, &job, &call, placed, honest] {
            check_reply(job, call.outcome, placed, honest);
            transport->release(call);
        });
    }
}

void Rig::give_up_memory(Job& job) {
    if (job.order.registered) {
        MUST(deregister(job) == 0);
    }
    // Whatever still follows these pointers crashes.
    std::ranges::fill(job.message, iovec{nullptr, SIZE_MAX});
    std::ranges::fill(job.destination, iovec{nullptr, SIZE_MAX});
    job.storage.reset();
}

void Rig::recycle(xprt::Call& call) noexcept {
    auto& record = static_cast<Record&>(call);
    Job& job = *record.job;
    MUST(job.code != Job::unfinished && std::erase(held_, record.job) == 1);
    for (const std::uint32_t key : job.keys) {
        MUST(!fabric.exposed.contains(key));
    }
    free_records_.push_back(&record);
}

/// The reply is the call, with REPLY for CALL.
std::size_t Rig::answer(Bytes call, MutableBytes reply) noexcept {
    inside(nullptr);
    const std::size_t length = std::min(call.size() / 4 * 4, reply.size());
    std::memcpy(reply.data(), call.data(), length);
    store32(&reply[4], 1);
    return length;
}

bool Rig::wake() {
    if (!slow_threads) {
        relock_all();
    }
    transport->flush();
    if (clock.due > clock.time && !wakeup.requested() &&
        std::ranges::none_of(fabric.links, &Link::readable)) {
        return false;
    }
    ++wakes;
    transport->process(false);
    if (!slow_threads) {
        relock_all();
    }
    check();
    return true;
}

void Rig::settle() {
    unsigned rounds = 0;
    do {
        MUST(++rounds < 1000);
        transport->flush();
        for (Link* each : fabric.links) {
            while (each->work() || (acknowledges && each->acknowledge())) {
            }
        }
    } while (wake());
}

void Rig::serve() {
    for (settle(); !server.calls.empty(); settle()) {
        while (!server.calls.empty()) {
            server.answer(server.take());
        }
    }
}

void Rig::pass(Duration time, const std::function<void()>& each) {
    const Time end = clock.time + time;
    for (;;) {
        settle();
        each();
        settle();
        if (clock.time == end) {
            return;
        }
        clock.time = std::min(end, clock.due);
    }
}

}  // namespace model
