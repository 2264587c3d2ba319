#include "rpc/binding/nfs/fields.hpp"

#include "base/rpc_message.hpp"

namespace xprtrdma::rpc::nfs {
namespace {

/// An arm of a union: some bytes, then perhaps one field of variable length.
struct Arm {
    std::uint16_t bytes = 0;
    Kind then = Kind::end;
};

// Each is indexed by its discriminant.
constexpr Arm locker_arms[] = {{20}, {32, Kind::opaque}};
constexpr Arm create_mode_arms[] = {{0, Kind::fattr}, {0, Kind::fattr}, {8}, {8, Kind::fattr}};
constexpr Arm claim_arms[] = {
    {0, Kind::opaque}, {4}, {16, Kind::opaque}, {0, Kind::opaque}, {}, {16}, {}};
constexpr Arm layout_return_arms[] = {{}, {32, Kind::opaque}, {}, {}};
constexpr Arm read_delegation{32, Kind::opaque};
constexpr Arm write_delegation{44, Kind::opaque};
// The last two also delegate timestamps (RFC 9754).
constexpr Arm delegation_arms[] = {{}, read_delegation, write_delegation,
                                   {}, read_delegation, write_delegation};

void skip_fattr(Cursor& cursor) noexcept {
    cursor.skip_array(4);
    cursor.skip_opaque();
}

/// Returns the discriminant.
std::uint32_t skip_union(Cursor& cursor, std::span<const Arm> arms) noexcept {
    const std::uint32_t which = cursor.word();
    if (which >= arms.size()) {
        cursor.fail();
        return which;
    }
    cursor.skip(arms[which].bytes);
    if (arms[which].then == Kind::opaque) {
        cursor.skip_opaque();
    } else if (arms[which].then == Kind::fattr) {
        skip_fattr(cursor);
    }
    return which;
}

bool skip_optional(Cursor& cursor, std::uint16_t bytes) noexcept {
    const Arm arms[] = {{}, {bytes}};
    return skip_union(cursor, arms) == 1;
}

void skip_delegation(Cursor& cursor) noexcept {
    constexpr std::uint32_t none_with_reason = 3;
    constexpr std::uint32_t contention = 1;
    constexpr std::uint32_t resource = 2;
    if (skip_union(cursor, delegation_arms) == none_with_reason) {
        const std::uint32_t why = cursor.word();
        cursor.skip(why == contention || why == resource ? 4 : 0);
    }
}

void skip_locations(Cursor& cursor) noexcept {
    constexpr std::uint32_t network_address = 3;
    for (std::uint32_t left = cursor.word(); left > 0 && cursor.ok(); --left) {
        if (cursor.word() == network_address) {
            cursor.skip_opaque();
        }
        cursor.skip_opaque();
    }
}

void skip_create_type(Cursor& cursor) noexcept {
    constexpr std::uint32_t block_device = 3;
    constexpr std::uint32_t character_device = 4;
    const std::uint32_t type = cursor.word();
    if (type == type_link) {
        cursor.skip_opaque();
    } else if (type == block_device || type == character_device) {
        cursor.skip(8);
    }
}

void skip_implementation(Cursor& cursor) noexcept {
    if (skip_optional(cursor, 0)) {
        cursor.skip_opaque();  // domain
        cursor.skip_opaque();  // name
        cursor.skip(12);       // date
    }
}

void skip_callback_security(Cursor& cursor) noexcept {
    for (std::uint32_t left = cursor.word(); left > 0 && cursor.ok(); --left) {
        const std::uint32_t flavor = cursor.word();
        if (flavor == rpc_message::auth_sys) {
            cursor.skip(4);        // stamp
            cursor.skip_opaque();  // machine name
            cursor.skip(8);        // uid and gid
            cursor.skip_array(4);  // groups
        } else if (flavor == rpc_message::rpcsec_gss) {
            cursor.skip(4);        // service
            cursor.skip_opaque();  // the server's handle
            cursor.skip_opaque();  // the client's handle
        } else if (flavor != rpc_message::auth_none) {
            cursor.fail();
        }
    }
}

}  // namespace

void skip_opaques(Cursor& cursor) noexcept {
    for (std::uint32_t left = cursor.word(); left > 0 && cursor.ok(); --left) {
        cursor.skip_opaque();
    }
}

std::uint32_t skip_state_protection(Cursor& cursor) noexcept {
    enum : std::uint32_t { none, machine_credential, secret_state_verifier };
    const std::uint32_t how = cursor.word();
    if (how > secret_state_verifier) {
        cursor.fail();
    }
    if (how != none) {
        cursor.skip_array(4);  // the operations that must be protected
        cursor.skip_array(4);  // those that may be
    }
    if (how != secret_state_verifier) {
        return 0;
    }
    skip_opaques(cursor);  // hash algorithms
    skip_opaques(cursor);  // encryption algorithms
    cursor.skip(4);        // window
    return cursor.word();
}

void skip_field(Cursor& cursor, Field field) noexcept {
    switch (field.kind) {
    case Kind::fixed:
        cursor.skip(field.size);
        break;
    case Kind::opaque:
    case Kind::write_data:
        cursor.skip_opaque();
        break;
    case Kind::read_count:
    case Kind::max_count:
        cursor.skip(4);
        break;
    case Kind::attribute_request:
        cursor.skip_array(4);
        break;
    case Kind::stateids:
        cursor.skip_array(16);
        break;
    case Kind::create_type:
        skip_create_type(cursor);
        break;
    case Kind::state_protection:
        skip_state_protection(cursor);
        break;
    case Kind::array:
        cursor.skip_array(field.size);
        break;
    case Kind::optional:
        skip_optional(cursor, field.size);
        break;
    case Kind::fattr:
        skip_fattr(cursor);
        break;
    case Kind::locker:
        skip_union(cursor, locker_arms);
        break;
    case Kind::open_how:
        if (skip_optional(cursor, 0)) {
            skip_union(cursor, create_mode_arms);
        }
        break;
    case Kind::open_claim:
        skip_union(cursor, claim_arms);
        break;
    case Kind::layout_return:
        skip_union(cursor, layout_return_arms);
        break;
    case Kind::locations:
        skip_locations(cursor);
        break;
    case Kind::implementation:
        skip_implementation(cursor);
        break;
    case Kind::callback_security:
        skip_callback_security(cursor);
        break;
    case Kind::delegation:
        skip_delegation(cursor);
        break;
    case Kind::denied:
        break;
    default:
        cursor.fail();
    }
}

void skip_fields(Cursor& cursor, std::span<const Field> fields) noexcept {
    for (const Field field : fields) {
        if (field.kind == Kind::end) {
            return;
        }
        skip_field(cursor, field);
    }
}

}  // namespace xprtrdma::rpc::nfs
