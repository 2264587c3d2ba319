#include <fmt/format.h>
#include <unistd.h>

#include <ctime>
#include <iomanip>
#include <sstream>

#include "base/printable.hpp"
#include "tools/stat/formats.hpp"

namespace xprtrdma::stats {
namespace {

constexpr std::string_view connection_columns = "  {:<28} {:<10} {:>7} {:>9} {:>9}\n";
constexpr std::string_view procedure_columns =
    "  {:<14} {:>9} {:>10} {:>8} {:>7} {:>6} {:>8} {:>8} {:>9}\n";

std::string heading(const Job::Id& id, const Job& job) {
    const std::string user = id.uid != geteuid() ? fmt::format(", uid {}", id.uid) : "";
    std::string text = fmt::format("{} (pid {}{}) to {}: ", id.command, id.pid, user, id.server);
    if (id.carrier == publish::Carrier::tcp_by_choice) {
        text += "on TCP, by proto=tcp";
    } else if (id.carrier == publish::Carrier::tcp_by_fallback) {
        text += "on TCP, by fallback=tcp: " + job.error;
    } else {
        text += job.stalled ? fmt::format("STALLED, a call has waited {:.0f} s", job.oldest)
                            : job.state();
        text += fmt::format(", {} queued{}{}", job.queued, job.strategy.empty() ? "" : ", ",
                            job.strategy);
    }
    return printable(text) + '\n';
}

std::string time_line() {
    const std::time_t now = std::time(nullptr);
    std::tm local{};
    localtime_r(&now, &local);
    return (std::ostringstream() << std::put_time(&local, "%F %T %z\n")).str();
}

std::string error_line(const Job::Id& id, const Job& job) {
    return id.on_rdma() && !job.error.empty() ? fmt::format("  last error, {:.0f} s ago: {}\n",
                                                            job.error_age, printable(job.error))
                                              : "";
}

std::string connection_rows(const Job& job) {
    std::string text =
        fmt::format(connection_columns, "connection", "state", "credits", "in flight", "oldest s");
    for (const Connection& each : job.connections) {
        text += fmt::format(connection_columns, printable(each.address), each.state_name(),
                            each.credits, each.in_flight,
                            each.in_flight > 0 ? fmt::format("{:.3f}", each.oldest) : "-");
    }
    return job.connections.empty() ? "" : text;
}

/// The bucket that holds the 99th percentile.
std::string slowest_text(const publish::ProcedureFigures& row) {
    std::uint64_t slower = row.calls;
    for (std::size_t bucket = 0; bucket + 1 < row.latency.size(); ++bucket) {
        slower -= std::min(row.latency[bucket], slower);
        if (slower <= row.calls / 100) {
            return fmt::format("<{:.3f}", 1000 * bucket_limit(bucket));
        }
    }
    return fmt::format(">{:.0f}", 1000 * bucket_limit(row.latency.size() - 2));
}

std::string label_of(const Procedure& procedure) {
    return procedure.program == Procedure::nfs_program
               ? fmt::format("v{} {}", procedure.version, procedure.name())
               : fmt::format("{}/{} {}", procedure.program, procedure.version, procedure.name());
}

std::string oldest_line(const Job& job) {
    return job.oldest > 0 ? fmt::format("  waiting longest: {}, for {:.3f} s\n",
                                        label_of(job.oldest_procedure), job.oldest)
                          : "";
}

std::string procedure_rows(const Job& job, const Job& before) {
    const double seconds = job.age - before.age;
    std::string text;
    for (auto [procedure, row] : job.procedures) {
        if (const auto old = before.procedures.find(procedure); old != before.procedures.end()) {
            combine_sums(row, old->second, [](std::uint64_t now, std::uint64_t then) {
                return now - std::min(then, now);
            });
        }
        if (row.calls == 0) {
            continue;
        }
        const auto calls = static_cast<double>(row.calls);
        const double kibibytes = static_cast<double>(row.bytes_sent + row.bytes_received) / 1024;
        const double queued = seconds_of(row.queue_time);
        const auto fixed = [](double value, int decimals) {
            return fmt::format("{:.{}f}", value, decimals);
        };
        text += fmt::format(procedure_columns, label_of(procedure), fixed(calls / seconds, 1),
                            fixed(kibibytes / seconds, 1), fixed(kibibytes / calls, 1),
                            row.retransmits, row.errors, fixed(1000 * queued / calls, 3),
                            fixed(1000 * (seconds_of(row.total_time) - queued) / calls, 3),
                            slowest_text(row));
    }
    return text.empty() ? text
                        : fmt::format(procedure_columns, "procedure", "ops/s", "KiB/s", "KiB/op",
                                      "retrans", "errors", "queue ms", "RTT ms", "p99 ms") +
                              text;
}

}  // namespace

std::string as_table(const Jobs& jobs, const Jobs& before) {
    std::string text = jobs.empty() ? "" : time_line();
    for (const auto& [id, job] : jobs) {
        // One that has become younger is another process, with the same pid.
        const auto old = before.find(id);
        const bool known = old != before.end() && old->second.age < job.age;
        text += heading(id, job) + oldest_line(job) + error_line(id, job) + connection_rows(job) +
                procedure_rows(job, known ? old->second : Job()) + '\n';
    }
    return text;
}

}  // namespace xprtrdma::stats
