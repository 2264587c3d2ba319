// Finds the size up to which copying plain memory beats registering it for the call.

#include <algorithm>

#include "bench/commands/commands.hpp"
#include "bench/report/report.hpp"

namespace rpcbench {
namespace {

constexpr std::string_view columns = "{:>7}  {:<8} {:>13} {:>13} {:>13}";

struct MemoryMode {
    std::string_view name;
    Memory memory;
    std::string_view options;
};

constexpr std::array<MemoryMode, 3> modes{{
    {"registered", Memory::registered, ""},
    {"copied", Memory::plain, ",frwr_copy=4m,fmr_copy=4m,prereg_copy=4m,bounce_copy=4m"},
    {"pinned", Memory::plain, ",frwr_copy=0,fmr_copy=0,prereg_copy=0,bounce_copy=0"},
}};

using MeasurementByMode = std::array<Measurement, modes.size()>;

double microseconds(const Measurement& result) {
    return 1e6 / result.ops_per_s();
}

MeasurementByMode measure_modes(const Plan& plan, const Target& target, const TestFile& file,
                                const std::string& strategy, Workload workload) {
    MeasurementByMode results;
    for (std::size_t index = 0; index < modes.size(); ++index) {
        const MemoryMode& mode = modes[index];
        workload.memory = mode.memory;
        Measurement& result = results[index];
        result = measure(target, plan.options_with(strategy).append(mode.options), file, workload,
                         plan.limit.value_or(RunLimit{.time = std::chrono::milliseconds(300)}));
        if (result.errors != 0) {
            throw Failure("{}", result.first_error);
        }
        result.way = mode.name;
        if (plan.json) {
            print_line(json_row(result));
        }
    }
    return results;
}

}  // namespace

void crossover(const Plan& plan, const Target& target, const TestFile& file) {
    std::vector<std::uint32_t> sizes = plan.sizes;
    std::ranges::sort(sizes);
    if (!plan.json) {
        print_line(
            fmt::format(columns, "size", "strategy", "registered us", "copied us", "pinned us"));
    }
    for (const std::string& wanted : plan.strategies) {
        std::string strategy;
        std::uint32_t limit = 0;
        // Each size adds the fraction of time that copying saves over pinning. The best limit is
        // where that running sum peaks, so that one noisy row cannot decide it.
        double saved = 0;
        double most_saved = 0;
        for (const std::uint32_t size : sizes) {
            const auto [registered, copied, pinned] =
                measure_modes(plan, target, file, wanted, {.op = Op::read, .size = size});
            strategy = registered.strategy;
            saved += 1 - microseconds(copied) / microseconds(pinned);
            if (saved > most_saved) {
                most_saved = saved;
                limit = size;
            }
            if (!plan.json) {
                const auto time = [](const Measurement& result) {
                    return fmt::format("{:.1f}", microseconds(result));
                };
                print_line(fmt::format(columns, size_text(size), strategy, time(registered),
                                       time(copied), time(pinned)));
            }
        }
        print_note(fmt::format("the best setting here is {}_copy={}", strategy,
                               limit == 0 ? "0" : size_text(limit)));
    }
}

}  // namespace rpcbench
