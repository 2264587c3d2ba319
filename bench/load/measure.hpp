#pragma once

#include <string>
#include <utility>
#include <vector>

#include "bench/load/workload.hpp"
#include "bench/nfs/target.hpp"
#include "bench/support/text.hpp"

namespace rpcbench {

struct Measurement {
    Workload workload;
    /// What ran, as the library reports it.
    std::string strategy = "none";
    std::string provider = "tcp";
    std::string device;
    /// Only from rpcbench crossover: how the payload was lent.
    std::string_view way;

    std::uint64_t ops = 0;
    double seconds = 0;
    double p50_us = 0;
    double p99_us = 0;
    double p999_us = 0;
    double max_us = 0;
    double max_gap_us = 0;
    double cpu_seconds = 0;
    std::uint64_t peak_rss_bytes = 0;
    /// Errors during the warm-up are counted too.
    std::uint64_t errors = 0;
    std::string first_error;
    std::vector<std::pair<std::string_view, std::uint64_t>> counters;

    [[nodiscard]] double ops_per_s() const {
        return ops == 0 ? 0 : static_cast<double>(ops) / seconds;
    }
    [[nodiscard]] double bytes_per_s() const { return ops_per_s() * workload.size; }
};

/// The buffers, or a call that uses them, met the locked-memory limit.
struct PinFailure : Failure {
    using Failure::Failure;
};

/// Throws UsageError if no option could let one call carry `size`.
void require_possible(std::uint32_t size);
/// Throws Failure if `size` is over the value of the library's option of this name.
void require_option(std::uint32_t size, std::string_view name, std::uint32_t value);

/// Runs one workload on connections of its own: fills the file, warms up, then measures. Calls
/// that fail are counted; anything that leaves nothing to measure throws Failure.
Measurement measure(const Target& target, const std::string& options, const TestFile& file,
                    const Workload& workload, RunLimit limit);

}  // namespace rpcbench
