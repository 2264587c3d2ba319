#include "base/fault.hpp"

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <new>

#include "base/bytes.hpp"

namespace xprtrdma {

void Fault::set(int code, const char* format, ...) noexcept {
    code_ = code;
    va_list arguments;
    va_start(arguments, format);
    (void)std::vsnprintf(text_.data(), text_.size(), format, arguments);
    va_end(arguments);
}

void Fault::capture() noexcept {
    try {
        throw;
    } catch (const Error& error) {
        *this = error.fault();
    } catch (const std::bad_alloc&) {
        set(ENOMEM, "out of memory");
    } catch (const std::exception& error) {
        set(EIO, "%s", error.what());
    } catch (...) {
        set(EIO, "a callback threw an exception");
    }
}

Error::Error(int code, const char* format, ...) noexcept {
    fault_.code_ = code;
    va_list arguments;
    va_start(arguments, format);
    (void)std::vsnprintf(fault_.text_.data(), fault_.text_.size(), format, arguments);
    va_end(arguments);
}

const char* describe(int code) noexcept {
    const char* text = strerrordesc_np(code);
    return text != nullptr ? text : "Unknown error";
}

SizeText::SizeText(std::size_t bytes) noexcept {
    if (bytes >= mib) {
        (void)std::snprintf(text_.data(), text_.size(), "%.1f MiB",
                            static_cast<double>(bytes) / static_cast<double>(mib));
    } else if (bytes >= kib && bytes % kib == 0) {
        (void)std::snprintf(text_.data(), text_.size(), "%zu KiB", bytes / kib);
    } else {
        (void)std::snprintf(text_.data(), text_.size(), "%zu bytes", bytes);
    }
}

}  // namespace xprtrdma
