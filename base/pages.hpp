#pragma once

#include <utility>

#include "base/bytes.hpp"

namespace xprtrdma {

std::size_t page_size() noexcept;

/// Whether any of `memory` is unmapped, or mapped without the right to read and write it. It asks
/// /proc and touches nothing. False if /proc cannot be read.
bool is_inaccessible(Bytes memory) noexcept;

/// Owns whole pages, which start zeroed and are shared with no other allocation.
class Pages {
public:
    Pages() = default;
    /// Throws std::bad_alloc.
    explicit Pages(std::size_t length);
    Pages(Pages&& other) noexcept : memory_(std::exchange(other.memory_, {})) {}
    Pages& operator=(Pages&& other) noexcept {
        std::swap(memory_, other.memory_);
        return *this;
    }
    ~Pages();

    [[nodiscard]] MutableBytes memory() const noexcept { return memory_; }
    /// Gives the memory up without unmapping it.
    void forget() noexcept { memory_ = {}; }

private:
    MutableBytes memory_;
};

}  // namespace xprtrdma
