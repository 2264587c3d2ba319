#pragma once

#include <atomic>
#include <thread>

#include "base/fault.hpp"

namespace xprtrdma {

enum class Level { off, error, warning, info, debug };

/// Says what happens to connections and failed calls; never used for a call that succeeds.
class Log {
public:
    using Sink = void (*)(void* context, int level, const char* text);

    /// Messages up to `printed` also go to standard error.
    explicit Log(Level printed = Level::off) noexcept : printed_(printed) {}

    [[gnu::cold, gnu::format(printf, 3, 4)]] void say(Level level, const char* format,
                                                      ...) const noexcept;

    /// Sets the process's sink. When it returns, the previous sink is no longer running.
    static void set_sink(Level level, Sink sink, void* context) noexcept;
    /// Whether this thread is running the sink, and so may be half way through anything.
    [[nodiscard]] static bool in_sink() noexcept {
        const std::thread::id running = sink_thread.load(std::memory_order_relaxed);
        return running != std::thread::id() && running == std::this_thread::get_id();
    }

private:
    [[gnu::constructor(101)]] static void install_fork_handler() noexcept;

    static inline std::atomic<std::thread::id> sink_thread;
    Level printed_;
};

/// A Log that also keeps the latest failure, for xprtrdma_get_status.
class FaultLog : public Log {
public:
    using Log::Log;

    void remember(const Fault& fault) noexcept { latest_ = fault; }
    [[nodiscard]] const Fault& latest() const noexcept { return latest_; }

private:
    Fault latest_;
};

}  // namespace xprtrdma
