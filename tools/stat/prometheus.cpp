#include <fmt/format.h>

#include <iomanip>
#include <set>
#include <sstream>

#include "base/printable.hpp"
#include "tools/stat/formats.hpp"

namespace xprtrdma::stats {
namespace {

/// Collects samples, since the format wants all of one metric's together.
class Metrics {
public:
    /// A metric whose name ends in _total is a counter, and any other a gauge. A counter is left
    /// out until it has risen from 0. A gauge is not, since it may have been higher before.
    template <typename Value>
    void add(const std::string& name, std::string_view help, std::string_view labels, Value value) {
        const bool counter = name.ends_with("_total");
        if (!counter || value > 0) {
            add_sample(family(name, counter ? "counter" : "gauge", help), name, labels, value);
        }
    }

    void add_latency(std::string_view labels, const publish::ProcedureFigures& row) {
        const std::string name = "rpc_duration_seconds";
        std::string& text = family(name, "histogram", "Time from a call's start to its end.");
        std::uint64_t count = 0;
        for (std::size_t bucket = 0; bucket < row.latency.size(); ++bucket) {
            count += row.latency[bucket];
            const bool last = bucket + 1 == row.latency.size();
            const std::string limit = last ? "+Inf" : fmt::format("{}", bucket_limit(bucket));
            if (count > 0 || last) {
                add_sample(text, name + "_bucket", fmt::format(R"({},le="{}")", labels, limit),
                           count);
            }
        }
        add_sample(text, name + "_sum", labels, seconds_of(row.total_time));
        add_sample(text, name + "_count", labels, count);
    }

    [[nodiscard]] std::string text() const {
        std::string all;
        for (const auto& [name, lines] : families_) {
            all += lines;
        }
        return all;
    }

private:
    /// Damaged figures can name a series twice, for which a collector would drop every job's.
    template <typename Value>
    void add_sample(std::string& text, std::string_view name, std::string_view labels,
                    Value value) {
        const auto [series, added] = series_.insert(fmt::format("xprtrdma_{}{{{}}}", name, labels));
        if (added) {
            text += fmt::format("{} {}\n", *series, value);
        }
    }

    std::string& family(const std::string& name, std::string_view type, std::string_view help) {
        const auto head = "# HELP xprtrdma_{0} {1}\n# TYPE xprtrdma_{0} {2}\n";
        return families_.try_emplace(name, fmt::format(fmt::runtime(head), name, help, type))
            .first->second;
    }

    std::map<std::string, std::string> families_;
    std::set<std::string> series_;
};

std::string label_value(const std::string& text) {
    return (std::ostringstream() << std::quoted(printable(text))).str();
}

void add_connections(Metrics& metrics, const std::string& job_labels, const Job& job) {
    for (std::size_t i = 0; i < job.connections.size(); ++i) {
        const Connection& each = job.connections[i];
        const std::string labels = fmt::format("{},connection=\"{}\",address={}", job_labels, i,
                                               label_value(each.address));
        metrics.add("connection_up", "1 while it is connected.", labels, each.up() ? 1 : 0);
        metrics.add("connection_credits", "Calls that the server allows in flight.", labels,
                    each.credits);
        metrics.add("connection_calls_in_flight", "Calls sent and not answered.", labels,
                    each.in_flight);
        metrics.add("connection_oldest_call_seconds", "The age of the oldest call in flight.",
                    labels, each.oldest);
    }
}

void add_procedures(Metrics& metrics, const std::string& job_labels, const Job& job) {
    for (const auto& [procedure, row] : job.procedures) {
        const std::string labels =
            fmt::format(R"({},program="{}",version="{}",procedure="{}")", job_labels,
                        procedure.program, procedure.version, procedure.name());
        metrics.add("rpc_calls_total", "Calls that have ended, in any way.", labels, row.calls);
        metrics.add("rpc_errors_total", "Calls that failed, or got an NFS error.", labels,
                    row.errors);
        metrics.add("rpc_retransmits_total", "Times that a call was sent again.", labels,
                    row.retransmits);
        metrics.add("rpc_timeouts_total", "Times that a call timed out.", labels, row.timeouts);
        metrics.add("rpc_sent_bytes_total", "Bytes of calls, payloads included.", labels,
                    row.bytes_sent);
        metrics.add("rpc_received_bytes_total", "Bytes of replies, payloads included.", labels,
                    row.bytes_received);
        metrics.add("rpc_queue_seconds_total", "Time that calls waited to be sent.", labels,
                    seconds_of(row.queue_time));
        metrics.add_latency(labels, row);
    }
}

}  // namespace

std::string as_prometheus(const Jobs& jobs) {
    Metrics metrics;
    for (const auto& [id, job] : jobs) {
        const std::string labels =
            fmt::format(R"(pid="{}",id="{}",uid="{}",command={},server={})", id.pid, id.inode,
                        id.uid, label_value(id.command), label_value(id.server));
        metrics.add("opens_total", "Transports, CLIENTs and contexts, by what carries their calls.",
                    fmt::format("{},transport=\"{}\"", labels, id.carrier_name()), job.opens);
        if (!id.on_rdma()) {
            continue;
        }
        metrics.add("stalled", "1 while calls wait and no reply comes.", labels,
                    job.stalled ? 1 : 0);
        metrics.add("queued_calls", "Calls that wait to be sent.", labels, job.queued);
        metrics.add("oldest_call_seconds", "The age of the oldest unfinished call.", labels,
                    job.oldest);
        for (const CounterName& counter : counter_names()) {
            const bool rises = counter.field != &Counters::pinned_bytes;
            metrics.add(counter.name + std::string(rises ? "_total" : ""),
                        fmt::format("The transport's counter {}.", counter.name), labels,
                        job.counters.*counter.field);
        }
        add_connections(metrics, labels, job);
        add_procedures(metrics, labels, job);
    }
    return metrics.text();
}

}  // namespace xprtrdma::stats
