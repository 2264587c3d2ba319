#include "bench/load/meter.hpp"

#include <unistd.h>

#include <cerrno>
#include <cinttypes>
#include <cstdio>

#include "bench/support/text.hpp"

namespace rpcbench {
namespace {

constexpr auto progress_interval = std::chrono::milliseconds(100);
constexpr const char* clear_line = "\r\033[K";

}  // namespace

void Meter::Totals::add(const Totals& other) {
    latency.add(other.latency);
    calls += other.calls;
    longest_gap = std::max(longest_gap, other.longest_gap);
    if (errors == 0) {
        first_error = other.first_error;
        pin_failed = other.pin_failed;
    }
    errors += other.errors;
    started = std::min(started, other.started);
    latest = std::max(latest, other.latest);
}

Meter::Meter(const Workload& workload, RunLimit limit, std::string_view phase)
    : limit_(limit),
      max_errors_(workload.max_errors),
      threaded_(workload.api == Api::tirpc && workload.depth > 1),
      lanes_(workload.threads),
      label_(phase.empty() ? ""
                           : fmt::format("{} {} {} x{}", phase, name_of(workload.op),
                                         size_text(workload.size), workload.depth)) {}

Meter::~Meter() {
    if (progress_shown_) {
        std::fputs(clear_line, stderr);
    }
}

void Meter::start() noexcept {
    const bool terminal = !label_.empty() && isatty(STDERR_FILENO) != 0;
    totals_.started = totals_.latest = Clock::now();
    if (terminal) {
        next_progress_ = totals_.started + progress_interval;
    }
}

void Meter::fail(std::string_view sentence, int code) {
    const std::lock_guard lock(mutex_);
    totals_.errors = ++errors_;
    if (totals_.errors == 1) {
        totals_.first_error = sentence;
        totals_.pin_failed = code == ENOMEM;
    }
}

void Meter::show_progress() noexcept {
    using Seconds = std::chrono::duration<double>;
    // The other lanes are taken to be as far along as this one.
    const auto done = static_cast<double>(totals_.latency.count() * lanes_);
    const double share = std::max(done / static_cast<double>(limit_.count),
                                  Seconds(totals_.elapsed()) / Seconds(limit_.time));
    std::fprintf(stderr, "%s%s: %.0f%%, %.0f ops/s, %" PRIu64 " errors ", clear_line,
                 label_.c_str(), 100 * std::min(share, 1.0),
                 done / Seconds(totals_.elapsed()).count(), totals_.errors);
    progress_shown_ = true;
    next_progress_ = totals_.latest + progress_interval;
}

}  // namespace rpcbench
