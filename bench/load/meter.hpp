#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "base/inlining.hpp"
#include "base/timer.hpp"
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
        std::uint64_t errors = 0;
        Clock::time_point started;
        /// When the last call ended.
        Clock::time_point latest;

        [[nodiscard]] Clock::duration elapsed() const noexcept { return latest - started; }
        /// For another meter that ran at the same time.
        void add(const Totals& other);
    };

    /// With no `phase` it shows no progress.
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
        const auto now = xprtrdma::read_clock();
        ++totals_.calls;
        totals_.longest_gap = std::max(totals_.longest_gap, now - totals_.latest);
        totals_.latest = now;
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
        return now - totals_.started < limit_.time &&
               errors_.load(std::memory_order_relaxed) < max_errors_;
    }

    [[nodiscard]] const RunLimit& limit() const noexcept { return limit_; }
    [[nodiscard]] Clock::time_point started() const noexcept { return totals_.started; }
    /// It takes no lock, so use it only when no call is running.
    [[nodiscard]] const Totals& totals() const noexcept { return totals_; }

private:
    XPRTRDMA_SLOW_PATH void show_progress() noexcept;

    RunLimit limit_;
    std::uint64_t max_errors_;
    bool threaded_;
    std::uint32_t lanes_;
    bool progress_shown_ = false;
    std::string label_;
    std::mutex mutex_;
    Clock::time_point next_progress_ = Clock::time_point::max();
    /// The same as in the totals, for those who do not take the lock.
    std::atomic<std::uint64_t> errors_ = 0;
    Totals totals_;
};

}  // namespace rpcbench
