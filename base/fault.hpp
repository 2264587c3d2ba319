#pragma once

#include <array>
#include <cstddef>
#include <exception>
#include <span>

#include "base/inlining.hpp"

namespace xprtrdma {

/// An errno and a sentence that names the operation, the cause and the remedy.
/// Setting one allocates nothing, so the data path can report running out of memory. Its text is
/// one line with no control characters, whatever went into it.
class Fault {
public:
    [[gnu::cold, gnu::format(printf, 3, 4)]] void set(int code, const char* format, ...) noexcept;
    void clear() noexcept {
        code_ = 0;
        text_[0] = '\0';
    }

    [[nodiscard]] int code() const noexcept { return code_; }
    [[nodiscard]] const char* text() const noexcept { return text_.data(); }
    explicit operator bool() const noexcept { return code_ != 0; }

    /// Takes the exception being handled. Call it only inside a catch block.
    XPRTRDMA_SLOW_PATH void capture() noexcept;

private:
    friend class Error;
    int code_ = 0;
    std::array<char, 512> text_{};
};

/// What set-up code throws. The data path returns values instead.
class Error : public std::exception {
public:
    [[gnu::cold, gnu::format(printf, 3, 4)]] Error(int code, const char* format, ...) noexcept;
    explicit Error(const Fault& fault) noexcept : fault_(fault) {}

    [[nodiscard]] const Fault& fault() const noexcept { return fault_; }
    [[nodiscard]] const char* what() const noexcept override { return fault_.text(); }

private:
    Fault fault_;
};

/// Rewrites each control character of a C string as \u00XX, so that a user's or a peer's text can
/// neither steer a terminal nor forge a line. What no longer fits in `text` is cut off.
void escape_controls(std::span<char> text) noexcept;

/// The words for an errno; safe from any thread.
const char* describe(int code) noexcept;

/// "64 KiB" or "4.0 MiB", for messages.
class SizeText {
public:
    explicit SizeText(std::size_t bytes) noexcept;
    [[nodiscard]] const char* c_str() const noexcept { return text_.data(); }

private:
    std::array<char, 32> text_{};
};

}  // namespace xprtrdma
