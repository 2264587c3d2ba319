#include "base/log.hpp"

#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <mutex>

namespace xprtrdma {
namespace {

std::mutex sink_lock;
std::atomic<Level> sink_level = Level::off;
Log::Sink sink_function = nullptr;
void* sink_context = nullptr;

}  // namespace

void Log::set_sink(Level level, Sink sink, void* context) noexcept {
    const std::lock_guard lock(sink_lock);
    sink_level = sink != nullptr ? level : Level::off;
    sink_function = sink;
    sink_context = context;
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

    if (level <= printed_) {
        (void)std::fprintf(stderr, "xprtrdma: %s\n", text.data());
    }
    const std::lock_guard lock(sink_lock);
    if (level <= sink_level) {
        sink_function(sink_context, static_cast<int>(level), text.data());
    }
}

}  // namespace xprtrdma
