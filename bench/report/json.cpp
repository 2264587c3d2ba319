// The only file that includes nlohmann-json, which is slow to compile.

#include <nlohmann/json.hpp>

#include "bench/report/report.hpp"

namespace rpcbench {
namespace {

using Json = nlohmann::ordered_json;

/// An error may quote a name that is not UTF-8.
std::string line_of(const Json& object) {
    return object.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string json_row(const Measurement& result) {
    Json counters = Json::object();
    for (const auto& [name, value] : result.counters) {
        counters[std::string(name)] = value;
    }
    Json row{
        {"op", name_of(result.workload.op)},
        {"size", result.workload.size},
        {"depth", result.workload.depth},
        {"strategy", result.strategy},
        {"provider", result.provider},
        {"device", result.device},
        {"api", name_of(result.workload.api)},
        {"memory", name_of(result.workload.memory)},
        {"verify", result.workload.verify},
        {"stable", result.workload.stable},
        {"threads", result.workload.threads},
        {"ops", result.ops},
        {"seconds", result.seconds},
        {"ops_per_s", result.ops_per_s()},
        {"bytes_per_s", result.bytes_per_s()},
        {"p50_us", result.p50_us},
        {"p99_us", result.p99_us},
        {"p999_us", result.p999_us},
        {"max_us", result.max_us},
        {"max_gap_us", result.max_gap_us},
        {"cpu_seconds", result.cpu_seconds},
        {"peak_rss_bytes", result.peak_rss_bytes},
        {"errors", result.errors},
        {"first_error", result.first_error},
        {"counters", counters},
    };
    if (!result.way.empty()) {
        row["way"] = result.way;
    }
    return line_of(row);
}

std::string json_row(const DeviceInfo& device) {
    return line_of({
        {"name", device.name},
        {"provider", device.provider},
        {"link", device.link},
        {"active", device.active},
        {"frwr", device.frwr},
        {"fmr", device.fmr},
        {"prereg", device.fmr},
        {"note", device.note},
    });
}

}  // namespace rpcbench
