#pragma once

#include "rpc/binding/cursor.hpp"
#include "rpc/binding/nfs/operations.hpp"

namespace xprtrdma::rpc::nfs {

/// Moves past a field whose content says nothing about chunks or the reply's length. Any other
/// field, or an unknown arm of a union, fails the cursor.
void skip_field(Cursor& cursor, Field field) noexcept;

/// Moves past EXCHANGE_ID's state_protect4_a. Returns how many RPCSEC_GSS handles it asks for.
std::uint32_t skip_state_protection(Cursor& cursor) noexcept;

}  // namespace xprtrdma::rpc::nfs
