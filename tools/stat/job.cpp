#include "tools/stat/job.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "tools/figures.hpp"

namespace xprtrdma::stats {
namespace {

using publish::ProcedureFigures;

constexpr std::array<const char*, nfs3_procedures> nfs3_names{
    "NULL",    "GETATTR",     "SETATTR", "LOOKUP", "ACCESS",   "READLINK", "READ",   "WRITE",
    "CREATE",  "MKDIR",       "SYMLINK", "MKNOD",  "REMOVE",   "RMDIR",    "RENAME", "LINK",
    "READDIR", "READDIRPLUS", "FSSTAT",  "FSINFO", "PATHCONF", "COMMIT"};

/// A program's name can be any bytes, or be cut off inside a character.
std::string valid_utf8(std::span<const char> field) {
    using nlohmann::json;
    return json::parse(json(field.data()).dump(-1, ' ', false, json::error_handler_t::replace));
}

}  // namespace

std::string Procedure::name() const {
    if (program == 0) {
        return "other";
    }
    if (number == 0) {
        return "NULL";
    }
    if (program == nfs_program && version == 3 && number < nfs3_procedures) {
        return nfs3_names[number];
    }
    if (program == nfs_program && version == 4) {
        switch (number) {
        case 1:
            return "COMPOUND";
        case ProcedureFigures::nfs4_read:
            return "READ";
        case ProcedureFigures::nfs4_write:
            return "WRITE";
        }
    }
    return std::to_string(number);
}

const char* Connection::state_name() const {
    return std::array{"down", "connecting", "up"}.at(static_cast<std::size_t>(state));
}

Job::Id::Id(const publish::Figures& figures, const struct stat& file)
    : pid(figures.pid),
      inode(file.st_ino),
      uid(file.st_uid),
      command(valid_utf8(figures.command)),
      server(valid_utf8(figures.server)),
      carrier(figures.carrier) {}

const char* Job::Id::carrier_name() const {
    return std::array{"rdma", "tcp", "fallback"}.at(static_cast<std::size_t>(carrier));
}

void Job::add(const publish::Figures& figures, std::int64_t now) {
    const auto since = [&](std::int64_t time) {
        return std::max(static_cast<double>(now) - static_cast<double>(time), 0.0) / 1e9;
    };
    double own_oldest = 0;
    const auto note = [&](const publish::WaitingCall& call) {
        const double waited = since(call.started);
        own_oldest = std::max(own_oldest, waited);
        if (waited > oldest) {
            oldest = waited;
            oldest_procedure = {call.program, call.version, call.procedure};
        }
        return waited;
    };
    for (const auto& each : std::span(figures.connections).first(figures.connection_count)) {
        connections.push_back({valid_utf8(each.address), each.state, each.credits, each.in_flight,
                               note(each.oldest)});
    }
    if (figures.queued > 0) {
        note(figures.oldest_queued);
    }
    const double own_idle = since(std::max(figures.last_reply, figures.created));
    stalled = stalled || (figures.not_responding != 0 && own_oldest > 0) ||
              std::min(own_oldest, own_idle) >= stalled_after;
    idle = opens == 0 ? own_idle : std::min(idle, own_idle);
    age = std::max(age, since(figures.created));
    opens += figures.opens;
    queued += figures.queued;
    strategy = strategy.empty() ? valid_utf8(figures.strategy) : strategy;
    if (figures.error.front() != '\0' && (error.empty() || since(figures.error_time) < error_age)) {
        error = valid_utf8(figures.error);
        error_age = since(figures.error_time);
    }

    counters += tools::counters_of(figures);
    // What a closed transport had pinned is free again.
    counters.pinned_bytes -= figures.closed_counters.pinned_bytes;
    for (const ProcedureFigures& row : figures.procedures) {
        if (row.calls > 0) {
            combine_sums(procedures[{row.program, row.version, row.procedure}], row,
                         [](std::uint64_t sum, std::uint64_t more) { return sum + more; });
        }
    }
}

const char* Job::state() const {
    return stalled                                              ? "stalled"
           : connections.empty()                                ? "closed"
           : std::ranges::none_of(connections, &Connection::up) ? "down"
           : oldest > 0 || idle < 1                             ? "busy"
                                                                : "idle";
}

double bucket_limit(std::size_t bucket) {
    return std::ldexp(1e-6, static_cast<int>(bucket));
}

void combine_sums(ProcedureFigures& into, const ProcedureFigures& other,
                  std::uint64_t (*combine)(std::uint64_t, std::uint64_t)) {
    using Row = ProcedureFigures;
    for (const auto sum :
         {&Row::calls, &Row::errors, &Row::retransmits, &Row::timeouts, &Row::bytes_sent,
          &Row::bytes_received, &Row::queue_time, &Row::total_time}) {
        into.*sum = combine(into.*sum, other.*sum);
    }
    std::ranges::transform(into.latency, other.latency, into.latency.begin(), combine);
}

}  // namespace xprtrdma::stats
