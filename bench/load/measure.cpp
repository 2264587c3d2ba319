#include "bench/load/measure.hpp"

#include <ctime>

#include "bench/load/lanes.hpp"
#include "bench/load/peak_memory.hpp"
#include "bench/nfs/client.hpp"

namespace rpcbench {
namespace {

using Counters = decltype(Measurement::counters);

using Transports = std::vector<xprtrdma_transport*>;

/// Their sums. Over TCP there is no transport, and every counter is 0.
Counters read_counters(const Transports& transports) {
    Counters counters;
    while (const char* name = xprtrdma_counter_name(counters.size())) {
        std::uint64_t sum = 0;
        for (xprtrdma_transport* const transport : transports) {
            std::uint64_t value = 0;
            if (xprtrdma_get_counter(transport, XPRTRDMA_ALL, name, &value) < 0) {
                throw Failure("{}", xprtrdma_last_error());
            }
            sum += value;
        }
        counters.emplace_back(name, sum);
    }
    return counters;
}

Counters counters_since(const Counters& before, const Transports& transports,
                        const Meter::Totals& totals) {
    Counters counters = read_counters(transports);
    for (std::size_t index = 0; index < counters.size(); ++index) {
        auto& [name, value] = counters[index];
        if (transports.empty() && name == "calls") {
            value = totals.calls;
        } else if (name != "pinned_bytes") {
            value -= before[index].second;
        }
    }
    return counters;
}

double cpu_seconds() {
    timespec used{};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
}

void add_errors(Measurement& result, const Meter::Totals& totals) {
    if (result.errors == 0) {
        result.first_error = totals.first_error;
    }
    result.errors += totals.errors;
}

void add_times(Measurement& result, const Meter::Totals& totals) {
    const auto microseconds = [](auto nanoseconds) {
        return static_cast<double>(nanoseconds) / 1e3;
    };
    result.ops = totals.latency.count();
    result.seconds = std::chrono::duration<double>(totals.elapsed()).count();
    result.p50_us = microseconds(totals.latency.quantile(0.50));
    result.p99_us = microseconds(totals.latency.quantile(0.99));
    result.p999_us = microseconds(totals.latency.quantile(0.999));
    result.max_us = microseconds(totals.latency.largest());
    result.max_gap_us = microseconds(totals.longest_gap.count());
}

/// Runs calls that are not measured.
void prepare(Lanes& lanes, Slot::Phase phase, std::uint64_t count, Measurement& result) {
    const bool filling = phase == Slot::Phase::fill;
    const Meter::Totals totals =
        lanes.run(phase, {.count = count}, filling ? "filling for" : "warming up");
    if (totals.pin_failed) {
        throw PinFailure("{}", totals.first_error);
    }
    if (filling && totals.errors != 0) {
        throw Failure("cannot fill the scratch file: {}", totals.first_error);
    }
    add_errors(result, totals);
}

}  // namespace

void require_possible(std::uint32_t size) {
    if (size > largest_size) {
        throw UsageError("--size {} is more than one call can carry; the most is {}",
                         size_text(size), size_text(largest_size));
    }
}

void require_option(std::uint32_t size, std::string_view name, std::uint32_t value) {
    if (size > value) {
        throw Failure("--size {} is more than {}, which is {}; raise that with -o", size_text(size),
                      name, size_text(value));
    }
}

Measurement measure(const Target& target, const std::string& options, const TestFile& file,
                    const Workload& workload, RunLimit limit) {
    Measurement result;
    result.workload = workload;
    const Buffers buffers(workload);
    Lanes lanes(target, options, file, workload, buffers);
    const Transports transports = lanes.transports();
    if (!transports.empty()) {
        const xprtrdma_status status = status_of(transports.front());
        result.strategy = status.strategy;
        result.provider = status.provider;
        result.device = status.device;
        // An NFS transport carries more than it reports until it has seen the server's limits.
        if (target.scheme != Scheme::nfs) {
            require_option(workload.size, "maxpayload", status.max_payload);
        }
        if (workload.memory == Memory::registered && workload.size != 0) {
            lanes.register_buffers();
        }
    }

    const std::uint32_t blocks = Slot::blocks * workload.slots();
    if (workload.op == Op::read && !file.synthetic) {
        prepare(lanes, Slot::Phase::fill, blocks, result);
    }
    // The warm-up is a number of calls and not a time, so that the instruction counts of two runs
    // differ only by their measured calls.
    prepare(lanes, Slot::Phase::run,
            std::max(blocks, workload.size <= 64 * kib ? 32 * workload.threads : 0), result);

    const Counters before = read_counters(transports);
    const double cpu_before = cpu_seconds();
    const Meter::Totals totals = lanes.run(Slot::Phase::run, limit, "measuring");
    result.cpu_seconds = cpu_seconds() - cpu_before;
    result.counters = counters_since(before, transports, totals);
    result.peak_rss_bytes = peak_kib() * kib;
    add_times(result, totals);
    add_errors(result, totals);
    return result;
}

}  // namespace rpcbench
