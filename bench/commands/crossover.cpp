// Finds the size up to which copying plain memory beats registering it for the call.

#include <algorithm>

#include "bench/commands/commands.hpp"
#include "bench/report/report.hpp"

namespace rpcbench {
namespace {

constexpr std::string_view columns = "{:>7}  {:<8} {:>13} {:>13} {:>13}";

struct Way {
    std::string_view name;
    Memory memory;
    std::string_view options;
};

constexpr std::array<Way, 3> ways{{
    {"registered", Memory::registered, ""},
    {"copied", Memory::plain, ",frwr_copy=4m,fmr_copy=4m"},
    {"pinned", Memory::plain, ",frwr_copy=0,fmr_copy=0"},
}};

using ResultByWay = std::array<Result, ways.size()>;

double microseconds(const Result& result) {
    return 1e6 / result.ops_per_s();
}

ResultByWay measure_ways(const Plan& plan, const Target& target, const File& file,
                         const std::string& strategy, Workload workload) {
    ResultByWay results;
    for (std::size_t index = 0; index < ways.size(); ++index) {
        const Way& way = ways[index];
        workload.memory = way.memory;
        Result& result = results[index];
        result = measure(target, plan.options_with(strategy).append(way.options), file, workload,
                         plan.limit.value_or(Limit{.time = std::chrono::milliseconds(300)}));
        if (result.errors != 0) {
            throw Failure("{}", result.first_error);
        }
        result.way = way.name;
        if (plan.json) {
            print_line(json_row(result));
        }
    }
    return results;
}

}  // namespace

void crossover(const Plan& plan, const Target& target, const File& file) {
    std::vector<std::uint32_t> sizes = plan.sizes;
    std::ranges::sort(sizes);
    if (!plan.json) {
        print_line(
            fmt::format(columns, "size", "strategy", "registered us", "copied us", "pinned us"));
    }
    for (const std::string& wanted : plan.strategies) {
        std::string strategy;
        std::uint32_t limit = 0;
        // The best limit saves the most, relative to pinning, over the sizes up to it. One noisy
        // row then cannot decide.
        double saved = 0;
        double most_saved = 0;
        for (const std::uint32_t size : sizes) {
            const auto [registered, copied, pinned] =
                measure_ways(plan, target, file, wanted, {.op = Op::read, .size = size});
            strategy = registered.strategy;
            saved += 1 - microseconds(copied) / microseconds(pinned);
            if (saved > most_saved) {
                most_saved = saved;
                limit = size;
            }
            if (!plan.json) {
                const auto time = [](const Result& result) {
                    return fmt::format("{:.1f}", microseconds(result));
                };
                print_line(fmt::format(columns, size_text(size), strategy, time(registered),
                                       time(copied), time(pinned)));
            }
        }
        say(fmt::format("the best setting here is {}_copy={}", strategy,
                        limit == 0 ? "0" : size_text(limit)));
    }
}

}  // namespace rpcbench
