#include "bench/report/report.hpp"

namespace rpcbench {
namespace {

constexpr std::string_view result_columns =
    "{:<7} {:>7} {:>5}  {:<8} {:<8} {:<5} {:<10} {:>8} {:>8} {:>9} {:>9} {:>9} {:>6}{}";
constexpr std::string_view device_columns = "{:<16} {:<8} {:<10} {:<6} {:<22} {}";

std::string fixed(double value, int decimals) {
    return fmt::format("{:.{}f}", value, decimals);
}

}  // namespace

std::string result_heading(bool with_threads) {
    return fmt::format(result_columns, "op", "size", "depth", "provider", "strategy", "api",
                       "memory", "ops/s", "MiB/s", "p50 us", "p99 us", "p99.9 us", "errors",
                       with_threads ? " threads" : "");
}

std::string table_row(const Measurement& result, bool with_threads) {
    const Workload& workload = result.workload;
    const bool has_size = moves_data(workload.op);
    return fmt::format(result_columns, name_of(workload.op),
                       has_size ? size_text(workload.size) : "-", workload.depth, result.provider,
                       result.strategy, name_of(workload.api), name_of(workload.memory),
                       fixed(result.ops_per_s(), 0),
                       has_size ? fixed(result.bytes_per_s() / mib, 1) : "-",
                       fixed(result.p50_us, 1), fixed(result.p99_us, 1), fixed(result.p999_us, 1),
                       result.errors, with_threads ? fmt::format(" {:>7}", workload.threads) : "");
}

std::string device_heading() {
    return fmt::format(device_columns, "device", "provider", "link", "state", "strategies", "note");
}

std::string table_row(const DeviceInfo& device) {
    // prereg needs no more of a device than fmr does.
    const char* offered = device.frwr  ? "frwr,fmr,bounce,prereg"
                          : device.fmr ? "fmr,bounce,prereg"
                                       : "none";
    const std::string note = device.fmr && !device.frwr
                                 ? fmt::format("{}; {}", device.note, prereg_advice)
                                 : device.note;
    return std::string(
        trimmed(fmt::format(device_columns, device.name, device.provider, device.link,
                            device.active ? "up" : "down", offered, note)));
}

}  // namespace rpcbench
