#pragma once

// Counts the library's allocations, and makes a chosen one fail.

#include <cstddef>

namespace allocations {

/// How many allocations, of any kind, succeed before one fails; negative for all of them.
inline int allocations_left = -1;
inline std::ptrdiff_t heap_blocks = 0;
inline std::ptrdiff_t mappings = 0;

inline bool may_allocate() {
    return allocations_left < 0 || allocations_left-- != 0;
}

}  // namespace allocations
