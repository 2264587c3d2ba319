#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "bench/load/histogram.hpp"
#include "bench/load/workload.hpp"

namespace rpcbench {

/// Times one run, says when it is over, and shows its progress on a terminal.
class Meter {
public:
    struct Totals {
        /// The latency of each operation that succeeded, in nanoseconds.
        Histogram latency;
        std::uint64_t calls = 0;
        Clock::duration longest_gap{};
        std::string first_error;
        /// Whether the first error was that memory could not be pinned.
        bool pin_failed = false;
    };

    Meter(const Workload& workload, RunLimit limit, std::string_view phase);
    Meter(const Meter&) = delete;
    Meter& operator=(const Meter&) = delete;
    ~Meter();

    void start() noexcept;

    /// Counts a call that has ended, and returns the present time. If the call completed a
    /// successful operation, `began` is when that operation started; otherwise it is null.
    Clock::time_point record_call(const Clock::time_point* began) noexcept {
        std::unique_lock lock(mutex_, std::defer_lock);
        if (threaded_) {
            lock.lock();
        }
        const auto now = Clock::now();
        ++totals_.calls;
        totals_.longest_gap = std::max(totals_.longest_gap, now - latest_);
        latest_ = now;
        if (began != nullptr) {
            totals_.latency.add(static_cast<std::uint64_t>((now - *began).count()));
        }
        if (now >= next_progress_) {
            show_progress();
        }
        return now;
    }

    /// `code` is an errno, or 0.
    void fail(std::string_view sentence, int code);

    /// Whether another operation may begin.
    [[nodiscard]] bool may_begin(Clock::time_point now) const noexcept {
        return now - started_ < limit_.time && errors() < max_errors;
    }

    [[nodiscard]] const RunLimit& limit() const noexcept { return limit_; }
    [[nodiscard]] Clock::time_point started() const noexcept { return started_; }
    [[nodiscard]] std::uint64_t errors() const noexcept {
        return errors_.load(std::memory_order_relaxed);
    }
    /// elapsed() and totals() take no lock, so use them only when no call is running.
    [[nodiscard]] Clock::duration elapsed() const noexcept { return latest_ - started_; }
    [[nodiscard]] const Totals& totals() const noexcept { return totals_; }

private:
    /// Beyond this, a run would only be measuring how fast it fails.
    static constexpr std::uint64_t max_errors = 1000;

    void show_progress() noexcept;

    RunLimit limit_;
    bool threaded_;
    bool progress_shown_ = false;
    std::string label_;
    std::mutex mutex_;
    Clock::time_point started_;
    Clock::time_point latest_;
    Clock::time_point next_progress_ = Clock::time_point::max();
    std::atomic<std::uint64_t> errors_ = 0;
    Totals totals_;
};

}  // namespace rpcbench
