#include "base/fault.hpp"

#include <algorithm>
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
    escape_controls(text_);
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
    escape_controls(fault_.text_);
}

void escape_controls(std::span<char> text) noexcept {
    constexpr std::size_t escape_size = 6;
    const auto byte_at = [&](std::size_t at) { return static_cast<unsigned char>(text[at]); };
    for (std::size_t at = 0; text[at] != '\0'; ++at) {
        // UTF-8 writes the controls U+0080 to U+009F as two bytes.
        const bool wide = byte_at(at) == 0xc2 && (byte_at(at + 1) & 0xe0) == 0x80;
        if (!wide && byte_at(at) >= 0x20 && byte_at(at) != 0x7f) {
            continue;
        }
        if (at + escape_size >= text.size()) {
            text[at] = '\0';
            return;
        }
        const std::size_t last = wide ? at + 1 : at;
        std::array<char, escape_size + 1> escape{};
        (void)std::snprintf(escape.data(), escape.size(), "\\u%04x", byte_at(last));
        std::memmove(&text[at + escape_size], &text[last + 1], text.size() - at - escape_size);
        std::copy_n(escape.data(), escape_size, &text[at]);
        text.back() = '\0';
    }
}

const char* describe(int code) noexcept {
    // This writes to the buffer only for a code that it does not know.
    std::array<char, 32> unknown{};
    const char* text = strerror_r(code, unknown.data(), unknown.size());
    return text != unknown.data() ? text : "Unknown error";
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
