#include "rpc/client/publisher.hpp"

#include <bit>
#include <cstring>

#include "base/text.hpp"
#include "rpc/binding/nfs/nfs.hpp"

namespace xprtrdma::rpc {
namespace {

using publish::ConnectionFigures;
using publish::Figures;
using publish::ProcedureFigures;

static_assert(std::is_same_v<Duration, std::chrono::nanoseconds> &&
              never.time_since_epoch().count() == publish::no_time);

std::int64_t nanoseconds_of(Time time) noexcept {
    return time.time_since_epoch().count();
}

std::uint32_t procedure_of(const CallShape& shape) noexcept {
    if (shape.version != 4 || shape.program != nfs::program) {
        return shape.procedure;
    }
    return shape.result_requested  ? ProcedureFigures::nfs4_read
           : shape.item.length > 0 ? ProcedureFigures::nfs4_write
                                   : shape.procedure;
}

/// As in the kernel's figures, a status other than NFS_OK is an error too.
bool is_error(const CallShape& shape, const xprtrdma_reply& reply) noexcept {
    if (reply.results == 0) {
        return true;
    }
    return reply.results < reply.length && shape.program == nfs::program && !shape.gss_wrapped &&
           load32(static_cast<const std::byte*>(reply.message) + reply.results) != nfs::status_ok;
}

bool is_row_of(const ProcedureFigures& row, const CallShape& shape,
               std::uint32_t procedure) noexcept {
    // Program and version are neighbours in both, so this is one comparison.
    const auto both = [](const auto& of) { return std::uint64_t{of.version} << 32 | of.program; };
    return row.procedure == procedure && both(row) == both(shape);
}

/// Adds what happened to a call before it last left the queue. Returns when it started.
Time add_delays(ProcedureFigures& row, const Submission& call, Time left_queue) noexcept {
    const Time started = std::min(call.history.waiting_since, left_queue);
    row.retransmits += call.history.retransmits;
    row.timeouts += call.history.timeouts;
    row.queue_time += static_cast<std::uint64_t>((left_queue - started).count());
    return started;
}

void add_call(ProcedureFigures& row, Duration taken) noexcept {
    const auto nanoseconds = static_cast<std::uint64_t>(taken.count());
    constexpr std::uint64_t longest = std::uint64_t{1} << (ProcedureFigures::buckets - 2);
    const std::uint64_t microseconds = std::min(nanoseconds / 1000, longest);
    ++row.calls;
    row.total_time += nanoseconds;
    // This is bit_width(microseconds), without its test for 0.
    ++row.latency[static_cast<unsigned>(std::bit_width(2 * microseconds + 1) - 1)];
}

void show_call(publish::WaitingCall& shown, const xprt::Call& call, Time started) noexcept {
    const CallShape& shape = static_cast<const Submission&>(call).shape;
    shown = {nanoseconds_of(started), shape.program, shape.version, procedure_of(shape)};
}

void show_path(ConnectionFigures& shown, const xprt::Path& path) noexcept {
    using State = ConnectionFigures::State;
    const xprt::Connection* const connection = path.connection();
    shown.oldest.started = publish::no_time;
    if (!path.up()) {
        shown.state = connection != nullptr ? State::connecting : State::down;
        shown.in_flight = shown.credits = 0;
        return;
    }
    shown.state = State::up;
    shown.credits = connection->credits();
    shown.in_flight = connection->in_flight();
    if (const xprt::Call* const call = connection->oldest_call()) {
        show_call(shown.oldest, *call, std::min(call->history.waiting_since, call->sent_at));
    }
}

/// Fills in the connections and the queue. This is done for each snapshot, and not for each call.
void show_transport(Figures& figures, const xprt::Transport& transport) noexcept {
    ConnectionFigures* shown = figures.connections.data();
    for (const xprt::Path& path : transport.paths()) {
        show_path(*shown++, path);
    }
    figures.queued = transport.queued();
    if (figures.queued > 0) {
        show_call(figures.oldest_queued, transport.first_queued(), transport.oldest_queued());
    }
}

}  // namespace

std::unique_ptr<Publisher> Publisher::open(const xprt::RoutePlan& routes, const Options& options) {
    if (!options.publish) {
        return nullptr;
    }
    auto lease = publish::Lease::take(routes.front().front().server.host(), publish::Carrier::rdma,
                                      Log(options.transport.log));
    return lease ? std::make_unique<Publisher>(std::move(lease), routes) : nullptr;
}

Publisher::Publisher(std::unique_ptr<publish::Lease> lease, const xprt::RoutePlan& routes)
    : lease_(std::move(lease)), figures_(lease_->figures()) {
    for (std::size_t i = 0; i < routes.size(); ++i) {
        ConnectionFigures& connection = figures_.connections.at(i) = {};
        set_text(connection.address, routes[i].front().server.text().c_str());
    }
    figures_.connection_count = static_cast<std::uint32_t>(routes.size());
    recent_rows_.fill(&figures_.procedures.back());
    lease_->write_snapshot();
}

Publisher::~Publisher() {
    figures_.connection_count = figures_.not_responding = 0;
    figures_.queued = 0;
    for (Counters& counters : figures_.counters) {
        figures_.closed_counters += std::exchange(counters, {});
    }
}

void Publisher::note_connected(const xprt::Transport& transport, std::size_t path) noexcept {
    set_text(figures_.strategy, transport.strategy());
    set_text(figures_.connections[path].address, transport.paths()[path].name());
}

XPRTRDMA_SIDE_PATH Time Publisher::refresh(const xprt::Transport& transport,
                                           std::size_t unfinished) noexcept {
    // The snapshot at exit cannot look at the transport, which another thread may be running.
    transport.memory().write_to(figures_.counters.front());
    if (deferred_until_ == never || (unfinished == 0 && written_.unfinished > 0)) {
        write_or_defer(transport, unfinished);
    }
    return deferred_until_;
}

void Publisher::note_event(const xprt::Transport& transport) noexcept {
    deferred_until_ = never;
    std::uint64_t errors = figures_.counters.front().timeouts;
    for (const xprt::Path& path : transport.paths()) {
        errors += path.counters.connections_lost + path.counters.connect_failures;
    }
    if (std::exchange(connection_errors_, errors) != errors) {
        note_error(transport.last_fault());
    }
}

Publisher::Summary Publisher::summarise(const xprt::Transport& transport,
                                        std::size_t unfinished) const noexcept {
    Summary summary{transport.counters(), unfinished, transport.queued(), 0,
                    figures_.not_responding};
    for (const xprt::Path& path : transport.paths()) {
        summary.connections += path.connection() != nullptr ? 1U : 0U;
    }
    return summary;
}

XPRTRDMA_SLOW_PATH void Publisher::write_or_defer(const xprt::Transport& transport,
                                                  std::size_t unfinished) noexcept {
    static_assert(std::has_unique_object_representations_v<Summary>);
    const Summary summary = summarise(transport, unfinished);
    // Otherwise a program that polls would spend the budget on nothing.
    if (std::memcmp(&summary, &written_, sizeof summary) == 0) {
        return;
    }
    if (const Time now = read_clock(); now >= budget_.next_write()) {
        budget_.spend(now);
    } else if (unfinished > 0 || written_.unfinished == 0) {
        deferred_until_ = budget_.next_write();
        return;
    }
    show_transport(figures_, transport);
    lease_->write_snapshot();
    written_ = summary;
    deferred_until_ = never;
}

void Publisher::note_error(const Fault& fault) noexcept {
    set_text(figures_.error, fault.text());
    figures_.error_time = nanoseconds_of(read_clock());
}

ProcedureFigures& Publisher::row_for(const CallShape& shape) noexcept {
    const std::uint32_t procedure = procedure_of(shape);
    ProcedureFigures*& recent = recent_rows_[procedure % recent_rows_.size()];
    if (!is_row_of(*recent, shape, procedure)) {
        recent = &find_row(shape, procedure);
    }
    return *recent;
}

XPRTRDMA_SIDE_PATH ProcedureFigures& Publisher::find_row(const CallShape& shape,
                                                         std::uint32_t procedure) noexcept {
    for (std::uint32_t step = 0; step < Figures::max_procedures; ++step) {
        ProcedureFigures& row = figures_.procedures[(procedure + step) % Figures::max_procedures];
        if (row.calls == 0) {
            row.program = shape.program;
            row.version = shape.version;
            row.procedure = procedure;
        }
        if (is_row_of(row, shape, procedure)) {
            return row;
        }
    }
    return figures_.procedures.back();
}

XPRTRDMA_SIDE_PATH void Publisher::count(const Submission& call,
                                         const xprtrdma_reply& reply) noexcept {
    if (reply.error != 0) {
        return count_failure(call);
    }
    const Time now = read_clock();
    figures_.last_reply = nanoseconds_of(now);
    ProcedureFigures& row = row_for(call.shape);
    if (is_error(call.shape, reply)) {
        ++row.errors;
    }
    row.bytes_sent += call.request.message.length();
    row.bytes_received += reply.length + reply.placed;
    const bool sent_at_once = call.history.waiting_since == never;
    add_call(row, now - (sent_at_once ? call.sent_at : add_delays(row, call, call.sent_at)));
}

XPRTRDMA_SIDE_PATH void Publisher::count_failure(const Submission& call) noexcept {
    // It will be submitted again, and counted when that try ends.
    if (call.handed_back()) {
        return;
    }
    if (call.outcome.kind == xprt::Outcome::Kind::failed) {
        note_error(call.outcome.fault);
    }
    const Time now = read_clock();
    ProcedureFigures& row = row_for(call.shape);
    ++row.errors;
    row.bytes_sent += call.may_have_run() ? call.request.message.length() : 0;
    add_call(row, now - add_delays(row, call, call.outcome.sent ? call.sent_at : now));
}

}  // namespace xprtrdma::rpc
