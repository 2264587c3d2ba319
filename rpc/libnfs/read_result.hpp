#pragma once

#include <array>
#include <cstdint>

namespace xprtrdma::libnfs {

/// The layout of a successful READ3res in libnfs 5 and earlier, so that the library builds without
/// libnfs's headers. A test holds it against them.
struct ReadResult {
    /// The status and the file's attributes.
    std::array<std::uint64_t, 13> before;
    std::uint32_t count;
    std::uint32_t eof;
    std::uint32_t length;
    void* data;
};

}  // namespace xprtrdma::libnfs
