#include "rpc/binding/nfs/limits.hpp"

#include "rpc/binding/nfs/fields.hpp"
#include "rpc/binding/nfs/nfs.hpp"

namespace xprtrdma::rpc::nfs {
namespace {

/// Lowers the number of `size` bytes, 4 or 8, at the cursor, and moves past it.
void lower(MutableBytes results, Cursor& cursor, std::uint32_t size, std::uint32_t limit) noexcept {
    std::byte* const at = results.data() + cursor.offset();
    cursor.skip(size);
    if (cursor.ok() && size == 4) {
        store32(at, std::min(load32(at), limit));
    } else if (cursor.ok()) {
        store64(at, std::min<std::uint64_t>(load64(at), limit));
    }
}

/// RFC 1813 §3.3.19.
void lower_fsinfo(MutableBytes results, Cursor& cursor, const Limits& limits) noexcept {
    if (cursor.word() != status_ok) {
        return;
    }
    skip_field(cursor, {Kind::optional, attributes3_size});
    // For READ and then for WRITE: the most, the preferred size, and what to use multiples of.
    for (const std::uint32_t limit : {limits.read, limits.write}) {
        for (int size = 0; size < 3; ++size) {
            lower(results, cursor, 4, limit);
        }
    }
    lower(results, cursor, 4, limits.message);  // The preferred size of a READDIR.
}

/// For an attribute that comes before maxread (RFC 7530 §5.6 and §5.7).
void skip_attribute(Cursor& values, std::uint32_t number) noexcept {
    enum : std::uint32_t { supported_attrs = 0, acl = 12, filehandle = 19, fs_locations = 24 };
    if (number == supported_attrs) {
        values.skip_array(4);
    } else if (number == filehandle) {
        values.skip_opaque();
    } else if (number == acl) {
        for (std::uint32_t left = values.word(); left > 0 && values.ok(); --left) {
            values.skip(12);
            values.skip_opaque();
        }
    } else if (number == fs_locations) {
        skip_opaques(values);
        for (std::uint32_t left = values.word(); left > 0 && values.ok(); --left) {
            skip_opaques(values);
            skip_opaques(values);
        }
    } else {
        values.skip(max_attribute(number));
    }
}

/// Takes a copy of the cursor, at a fattr4.
void lower_attributes(MutableBytes results, Cursor cursor, const Limits& limits) noexcept {
    const std::uint32_t present = Cursor(cursor).word() > 0 ? Cursor(cursor).words<2>()[1] : 0;
    cursor.skip_array(4);
    cursor.skip(4);  // The length of the values.
    for (std::uint32_t number = 0; number <= attribute_maxwrite; ++number) {
        if ((present >> number & 1) == 0) {
            continue;
        }
        if (number < attribute_maxread) {
            skip_attribute(cursor, number);
        } else {
            lower(results, cursor, 8, number == attribute_maxread ? limits.read : limits.write);
        }
    }
}

/// Takes a copy of the cursor, at CREATE_SESSION's results (RFC 8881 §18.36.2).
void lower_session(MutableBytes results, Cursor cursor, const Limits& limits) noexcept {
    cursor.skip(16 + 4 + 4 + 4);  // The session's ID, sequence and flags, and its header pad.
    // The longest call, the longest reply, and the longest reply that is cached.
    for (int size = 0; size < 3; ++size) {
        lower(results, cursor, 4, limits.message);
    }
}

}  // namespace

void lower_limits(std::uint32_t version, std::uint32_t procedure, MutableBytes results,
                  const Limits& limits) noexcept {
    Cursor cursor{Bytes(results)};
    if (version == 3 && procedure == proc_fsinfo) {
        lower_fsinfo(results, cursor, limits);
    } else if (version == 4 && procedure == proc_compound) {
        each_result(cursor, [&](std::uint32_t number) {
            if (number == op_getattr) {
                lower_attributes(results, cursor, limits);
            } else if (number == op_create_session) {
                lower_session(results, cursor, limits);
            }
            return false;
        });
    }
}

}  // namespace xprtrdma::rpc::nfs
