#pragma once

// RPC over a byte stream, as libnfs writes and reads it (RFC 5531 §11).

#include <array>

#include "rpc/binding/call_header.hpp"

namespace xprtrdma::libnfs {

using rpc::CallHeader;
using rpc::Protection;

constexpr std::size_t mark_size = 4;
constexpr std::uint32_t last_fragment = 0x80000000;

/// The size of the record that `bytes` begins, with its mark; SIZE_MAX if the mark is incomplete.
/// libnfs never divides a call into fragments.
std::size_t record_size(const Scatter& bytes) noexcept;

/// The call in the record that `bytes` begins, or as much of it as they hold.
Scatter call_in(const Scatter& bytes) noexcept;

using FailureRecord = std::array<std::byte, 60>;

/// Makes up the reply of a server on which the call failed with this errno. That is EROFS, or else
/// it is reported as an I/O error.
FailureRecord failure_record(const CallHeader& call, int code) noexcept;

}  // namespace xprtrdma::libnfs
