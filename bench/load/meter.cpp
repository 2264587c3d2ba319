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

Meter::Meter(const Workload& workload, RunLimit limit, std::string_view phase)
    : limit_(limit),
      threaded_(workload.api == Api::tirpc && workload.depth > 1),
      label_(fmt::format("{} {} {} x{}", phase, name_of(workload.op), size_text(workload.size),
                         workload.depth)) {}

Meter::~Meter() {
    if (progress_shown_) {
        std::fputs(clear_line, stderr);
    }
}

void Meter::start() noexcept {
    const bool terminal = isatty(STDERR_FILENO) != 0;
    started_ = latest_ = Clock::now();
    if (terminal) {
        next_progress_ = started_ + progress_interval;
    }
}

void Meter::fail(std::string_view sentence, int code) {
    const std::lock_guard lock(mutex_);
    if (errors_++ == 0) {
        totals_.first_error = sentence;
        totals_.pin_failed = code == ENOMEM;
    }
}

void Meter::show_progress() noexcept {
    using Seconds = std::chrono::duration<double>;
    const auto done = static_cast<double>(totals_.latency.count());
    const double share = std::max(done / static_cast<double>(limit_.count),
                                  Seconds(elapsed()) / Seconds(limit_.time));
    std::fprintf(stderr, "%s%s: %.0f%%, %.0f ops/s, %" PRIu64 " errors ", clear_line,
                 label_.c_str(), 100 * std::min(share, 1.0), done / Seconds(elapsed()).count(),
                 errors());
    progress_shown_ = true;
    next_progress_ = latest_ + progress_interval;
}

}  // namespace rpcbench
