#include "base/log.hpp"

#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <memory>
#include <mutex>

#include "base/cancellation.hpp"

namespace xprtrdma {
namespace {

std::mutex sink_lock;
std::atomic<Level> sink_level = Level::off;
std::atomic<Log::Sink> sink_function = nullptr;
std::atomic<void*> sink_context = nullptr;

}  // namespace

// A sink may block for as long as it likes, so fork() does not wait for it. The child gets a new
// lock instead.
void Log::install_fork_handler() noexcept {
    pthread_atfork(nullptr, nullptr, [] {
        if (!in_sink()) {
            std::construct_at(&sink_lock);
            sink_thread = std::thread::id();
        }
    });
}

void Log::set_sink(Level level, Sink sink, void* context) noexcept {
    const auto lock = in_sink() ? std::unique_lock<std::mutex>() : std::unique_lock(sink_lock);
    // The level is off while the sink changes, so that a child forked meanwhile never calls one
    // sink with another's context.
    sink_level = Level::off;
    sink_function = sink;
    sink_context = context;
    sink_level = sink != nullptr ? level : Level::off;
}

void Log::say(Level level, const char* format, ...) const noexcept {
    if (level > printed_ && level > sink_level) {
        return;
    }
    std::array<char, 640> text{};
    va_list arguments;
    va_start(arguments, format);
    (void)std::vsnprintf(text.data(), text.size(), format, arguments);
    va_end(arguments);
    escape_controls(text);

    const CancelGuard no_cancel;
    if (level <= printed_) {
        (void)std::fprintf(stderr, "xprtrdma: %s\n", text.data());
    }
    if (level > sink_level || in_sink()) {
        return;
    }
    const std::lock_guard lock(sink_lock);
    if (level <= sink_level) {
        sink_thread = std::this_thread::get_id();
        sink_function.load()(sink_context, static_cast<int>(level), text.data());
        sink_thread = std::thread::id();
    }
}

}  // namespace xprtrdma
