#pragma once

// A program sizes its READs and WRITEs by what the server says that it can take. So those figures
// are lowered, in the server's replies, to what the transport can carry.

#include "base/bytes.hpp"

namespace xprtrdma::rpc::nfs {

struct Limits {
    /// The most bytes in one READ, and in one WRITE.
    std::uint32_t read;
    std::uint32_t write;
    /// The longest whole call or reply.
    std::uint32_t message;
};

/// What one reply says that the server takes. A figure that the reply does not give is 0.
struct StatedLimits {
    /// Of the most bytes in one READ and in one WRITE, the smaller and the larger.
    std::uint64_t least_transfer = 0;
    std::uint64_t most_transfer = 0;
    /// Of a session's longest call and longest reply, the larger.
    std::uint64_t message = 0;
};

/// Lowers the sizes in NFSv3's FSINFO, in NFSv4's maxread and maxwrite attributes, and in
/// CREATE_SESSION. `results` are a procedure's bare results; any others are left as they are.
void lower_limits(std::uint32_t version, std::uint32_t procedure, MutableBytes results,
                  const Limits& limits) noexcept;
/// Reads the same sizes, and changes nothing.
StatedLimits stated_limits(std::uint32_t version, std::uint32_t procedure, Bytes results) noexcept;

}  // namespace xprtrdma::rpc::nfs
