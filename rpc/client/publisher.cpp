#include "rpc/client/publisher.hpp"

#include <bit>

#include "base/text.hpp"
#include "rpc/binding/nfs/nfs.hpp"
#include "rpc/publish/files.hpp"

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

}  // namespace

std::unique_ptr<Publisher> Publisher::open(const xprt::RoutePlan& routes, const Options& options) {
    if (!options.publish) {
        return nullptr;
    }
    Figures* const figures = publish::take_figures(
        routes.front().front().server.host(), publish::Carrier::rdma, Log(options.transport.log));
    return figures != nullptr ? std::make_unique<Publisher>(*figures, routes) : nullptr;
}

Publisher::Publisher(Figures& figures, const xprt::RoutePlan& routes) : figures_(figures) {
    for (std::size_t i = 0; i < routes.size(); ++i) {
        ConnectionFigures& connection = figures_.connections.at(i) = {};
        set_text(connection.address, routes[i].front().server.text().c_str());
    }
    figures_.connection_count = static_cast<std::uint32_t>(routes.size());
}

Publisher::~Publisher() {
    figures_.connection_count = figures_.not_responding = 0;
    figures_.queued = 0;
    figures_.oldest_queued = publish::no_time;
    for (Counters& counters : figures_.counters) {
        figures_.closed_counters += std::exchange(counters, {});
    }
    publish::give_back(figures_);
}

void Publisher::note_connected(const xprt::Transport& transport, std::size_t path) noexcept {
    set_text(figures_.strategy, transport.strategy());
    set_text(figures_.connections[path].address, transport.paths()[path].name());
}

void Publisher::refresh(const xprt::Transport& transport) noexcept {
    using State = ConnectionFigures::State;
    ConnectionFigures* shown = figures_.connections.data();
    for (const xprt::Path& path : transport.paths()) {
        if (path.up()) {
            const xprt::Connection& connection = *path.connection();
            shown->state = State::up;
            shown->credits = connection.credits();
            shown->in_flight = connection.in_flight();
            shown->oldest = nanoseconds_of(connection.oldest_start());
        } else {
            shown->state = path.connection() != nullptr ? State::connecting : State::down;
            shown->in_flight = shown->credits = 0;
            shown->oldest = publish::no_time;
        }
        ++shown;
    }
    figures_.not_responding = transport.server_silent() ? 1 : 0;
    figures_.queued = transport.queued();
    figures_.oldest_queued = nanoseconds_of(transport.oldest_queued());
    transport.memory().quota().write_to(figures_.counters.front());
}

ProcedureFigures& Publisher::row_for(const CallShape& shape) noexcept {
    const std::uint32_t procedure = procedure_of(shape);
    for (std::uint32_t step = 0; step < Figures::max_procedures; ++step) {
        ProcedureFigures& row = figures_.procedures[(procedure + step) % Figures::max_procedures];
        if (row.procedure == procedure && row.program == shape.program &&
            row.version == shape.version) {
            return row;
        }
        if (row.calls == 0) {
            row.program = shape.program;
            row.version = shape.version;
            row.procedure = procedure;
            return row;
        }
    }
    return figures_.procedures.back();
}

XPRTRDMA_SIDE_PATH void Publisher::count(const Submission& call,
                                         const xprtrdma_reply& reply) noexcept {
    // It will be submitted again, and counted when that try ends.
    if (call.handed_back()) {
        return;
    }
    const Time now = Time::clock::now();
    const Time started = std::min(call.started(), now);
    const Time sent = call.outcome.sent ? call.sent_at : now;
    const auto taken = static_cast<std::uint64_t>((now - started).count());

    ProcedureFigures& row = row_for(call.shape);
    ++row.calls;
    row.errors += is_error(call.shape, reply) ? 1U : 0U;
    row.retransmits += call.history.retransmits;
    row.timeouts += call.history.timeouts;
    row.bytes_sent += call.may_have_run() ? call.request.message.length() : 0;
    row.bytes_received += reply.length + reply.placed;
    row.queue_time += static_cast<std::uint64_t>((sent - started).count());
    row.total_time += taken;
    ++row.latency[std::min(static_cast<std::size_t>(std::bit_width(taken / 1000)),
                           ProcedureFigures::buckets - 1)];
    if (reply.error == 0) {
        figures_.last_reply = nanoseconds_of(now);
    }
}

}  // namespace xprtrdma::rpc
