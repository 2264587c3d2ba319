#pragma once

#include "base/pages.hpp"

namespace test {

/// What the kernel charges for pinning so many bytes from the start of a page.
inline std::size_t in_whole_pages(std::size_t size) {
    return xprtrdma::round_up(size, xprtrdma::page_size());
}

/// The most that an idle connection pins: its receives, its Sends and one small buffer. That is
/// 64 KiB on 4 KiB pages, and 192 KiB on 64 KiB pages.
inline std::size_t idle_connection_size() {
    using xprtrdma::kib;
    return in_whole_pages(24 * kib) + in_whole_pages(32 * kib) + in_whole_pages(8 * kib);
}

}  // namespace test
