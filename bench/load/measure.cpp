#include "bench/load/measure.hpp"

#include <ctime>

#include "bench/load/buffers.hpp"
#include "bench/load/driver.hpp"
#include "bench/load/pattern.hpp"
#include "bench/load/peak_memory.hpp"
#include "bench/nfs/client.hpp"

namespace rpcbench {
namespace {

using Counters = decltype(Measurement::counters);

/// Over TCP there is no transport, and every counter is 0.
Counters read_counters(xprtrdma_transport* transport) {
    Counters counters;
    while (const char* name = xprtrdma_counter_name(counters.size())) {
        std::uint64_t value = 0;
        if (transport != nullptr &&
            xprtrdma_get_counter(transport, XPRTRDMA_ALL, name, &value) < 0) {
            throw Failure("{}", xprtrdma_last_error());
        }
        counters.emplace_back(name, value);
    }
    return counters;
}

Counters counters_since(const Counters& before, xprtrdma_transport* transport, const Meter& meter) {
    Counters counters = read_counters(transport);
    for (std::size_t index = 0; index < counters.size(); ++index) {
        auto& [name, value] = counters[index];
        if (transport == nullptr && name == "calls") {
            value = meter.totals().calls;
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

void add_errors(Measurement& result, const Meter& meter) {
    if (result.errors == 0) {
        result.first_error = meter.totals().first_error;
    }
    result.errors += meter.errors();
}

void add_times(Measurement& result, const Meter& meter) {
    const auto microseconds = [](auto nanoseconds) {
        return static_cast<double>(nanoseconds) / 1e3;
    };
    const Histogram& latency = meter.totals().latency;
    result.ops = latency.count();
    result.seconds = std::chrono::duration<double>(meter.elapsed()).count();
    result.p50_us = microseconds(latency.quantile(0.50));
    result.p99_us = microseconds(latency.quantile(0.99));
    result.max_us = microseconds(latency.largest());
    result.max_gap_us = microseconds(meter.totals().longest_gap.count());
}

/// Runs calls that are not measured.
void prepare(Driver& driver, std::span<Slot> slots, Slot::Phase phase, std::uint64_t count,
             Measurement& result) {
    const bool filling = phase == Slot::Phase::fill;
    Meter meter(result.workload, {.count = count}, filling ? "filling for" : "warming up");
    driver.run(slots, meter, phase);
    if (meter.totals().pin_failed) {
        throw PinFailure("{}", meter.totals().first_error);
    }
    if (filling && meter.errors() != 0) {
        throw Failure("cannot fill the scratch file: {}", meter.totals().first_error);
    }
    add_errors(result, meter);
}

}  // namespace

void require_payload(std::uint32_t size, std::uint32_t max_payload) {
    if (size > max_payload) {
        throw Failure("--size {} is more than maxpayload, which is {}; raise that with -o",
                      size_text(size), size_text(max_payload));
    }
}

Measurement measure(const Target& target, const std::string& options, const TestFile& file,
                    const Workload& workload, RunLimit limit) {
    Measurement result;
    result.workload = workload;
    const Buffers buffers(workload);
    const std::uint64_t seed = random_word() / 2 + 1;
    std::vector<Slot> slots;
    slots.reserve(workload.depth);
    for (std::uint32_t index = 0; index < workload.depth; ++index) {
        slots.emplace_back(workload, file, index, buffers[index], seed);
    }

    const auto driver =
        (workload.api == Api::async ? open_async : open_tirpc)(target, options, file);
    xprtrdma_transport* transport = driver->transport();
    if (transport != nullptr) {
        const xprtrdma_status status = status_of(transport);
        result.strategy = status.strategy;
        result.provider = status.provider;
        result.device = status.device;
        require_payload(workload.size, status.max_payload);
        if (workload.memory == Memory::registered && workload.size != 0) {
            buffers.register_with(transport);
        }
    }

    const std::uint32_t blocks = Slot::blocks * workload.depth;
    if (workload.op == Op::read && !file.synthetic) {
        prepare(*driver, slots, Slot::Phase::fill, blocks, result);
    }
    // The warm-up is a number of calls and not a time, so that the instruction counts of two runs
    // differ only by their measured calls.
    prepare(*driver, slots, Slot::Phase::run,
            std::max(blocks, workload.size <= 64 * kib ? 32U : 0U), result);

    Meter meter(workload, limit, "measuring");
    const Counters before = read_counters(transport);
    const double cpu_before = cpu_seconds();
    driver->run(slots, meter, Slot::Phase::run);
    result.cpu_seconds = cpu_seconds() - cpu_before;
    result.counters = counters_since(before, transport, meter);
    result.peak_rss_bytes = peak_kib() * kib;
    add_times(result, meter);
    add_errors(result, meter);
    return result;
}

}  // namespace rpcbench
