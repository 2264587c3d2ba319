#include <nlohmann/json.hpp>

#include "tools/stat/formats.hpp"

namespace xprtrdma::stats {
namespace {

using Json = nlohmann::json;

Json json_of(const Connection& connection) {
    return {{"address", connection.address},
            {"state", connection.state_name()},
            {"credits", connection.credits},
            {"in_flight", connection.in_flight},
            {"oldest_seconds", connection.oldest}};
}

Json json_of(const Procedure& procedure, const publish::ProcedureFigures& row) {
    return {{"program", procedure.program},
            {"version", procedure.version},
            {"procedure", procedure.name()},
            {"calls", row.calls},
            {"errors", row.errors},
            {"retransmits", row.retransmits},
            {"timeouts", row.timeouts},
            {"bytes_sent", row.bytes_sent},
            {"bytes_received", row.bytes_received},
            {"queue_seconds", seconds_of(row.queue_time)},
            {"total_seconds", seconds_of(row.total_time)},
            {"latency", row.latency}};
}

Json json_of(const Job::Id& id, const Job& job) {
    Json object{{"pid", id.pid},          {"id", id.inode},      {"uid", id.uid},
                {"command", id.command},  {"server", id.server}, {"transport", id.carrier_name()},
                {"age_seconds", job.age}, {"opens", job.opens}};
    if (!id.on_rdma()) {
        object["cause"] = job.error;
        return object;
    }
    object.update({{"state", job.state()},
                   {"strategy", job.strategy},
                   {"queued", job.queued},
                   {"oldest_seconds", job.oldest},
                   {"connections", Json::array()},
                   {"procedures", Json::array()}});
    if (job.oldest > 0) {
        object["oldest_procedure"] = job.oldest_procedure.name();
    }
    if (!job.error.empty()) {
        object.update({{"last_error", job.error}, {"last_error_seconds", job.error_age}});
    }
    for (const Connection& connection : job.connections) {
        object["connections"].push_back(json_of(connection));
    }
    for (const auto& [procedure, row] : job.procedures) {
        object["procedures"].push_back(json_of(procedure, row));
    }
    for (const CounterName& counter : counter_names()) {
        object["counters"][counter.name] = job.counters.*counter.field;
    }
    return object;
}

}  // namespace

std::string as_json(const Jobs& jobs) {
    Json list = Json::array();
    for (const auto& [id, job] : jobs) {
        list.push_back(json_of(id, job));
    }
    // In ASCII, so that no control character is left raw.
    return Json{{"jobs", list}}.dump(-1, ' ', true) + '\n';
}

}  // namespace xprtrdma::stats
