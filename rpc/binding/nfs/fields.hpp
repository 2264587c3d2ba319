#pragma once

#include "rpc/binding/cursor.hpp"
#include "rpc/binding/nfs/nfs.hpp"
#include "rpc/binding/nfs/operations.hpp"

namespace xprtrdma::rpc::nfs {

/// Moves past a field. A result that cannot be walked fails the cursor, and so do an eligible
/// result, whose bytes may be elsewhere, and an unknown arm of a union.
void skip_field(Cursor& cursor, Field field) noexcept;
/// The same for an operation's arguments or results.
void skip_fields(Cursor& cursor, std::span<const Field> fields) noexcept;
/// Moves past an array of opaques or strings.
void skip_opaques(Cursor& cursor) noexcept;

/// Walks a COMPOUND's results, and calls `visit(number)` just after the status of each operation
/// that succeeded. It stops there, and returns true, once `visit` does.
template <typename Visit>
bool each_result(Cursor& results, Visit visit) noexcept {
    // The COMPOUND's status is that of its last operation, which may fail after a good READ.
    results.skip(4);
    results.skip_opaque();
    for (std::uint32_t left = results.word(); left > 0; --left) {
        const auto [number, status] = results.words<2>();
        const Operation* const operation = find_operation(number);
        if (!results.ok() || operation == nullptr || status != status_ok) {
            return false;
        }
        if (visit(number)) {
            return true;
        }
        skip_fields(results, operation->results);
    }
    return false;
}

/// Moves past EXCHANGE_ID's state_protect4_a. Returns how many RPCSEC_GSS handles it asks for.
std::uint32_t skip_state_protection(Cursor& cursor) noexcept;

}  // namespace xprtrdma::rpc::nfs
