#include "rpc/binding/nfs/limits.hpp"

#include "rpc/binding/nfs/fields.hpp"
#include "rpc/binding/nfs/nfs.hpp"

namespace xprtrdma::rpc::nfs {
namespace {

/// One size in a reply: a number of `width` bytes, 4 or 8.
struct Size {
    enum class Of : std::uint8_t { read, write, readdir, message };

    Of of;
    /// Whether it is the most that the server takes, and not a preference or a cache's size.
    bool is_limit;
    std::uint32_t width = 4;
    std::size_t offset = 0;

    [[nodiscard]] std::uint64_t in(Bytes results) const noexcept {
        return width == 4 ? load32(&results[offset]) : load64(&results[offset]);
    }
};

/// Visits the size at the cursor, and moves past it.
void take(Cursor& cursor, Size size, const auto& visit) noexcept {
    size.offset = cursor.offset();
    cursor.skip(size.width);
    if (cursor.ok()) {
        visit(size);
    }
}

/// RFC 1813 §3.3.19.
void each_fsinfo_size(Cursor& cursor, const auto& visit) noexcept {
    if (cursor.word() != status_ok) {
        return;
    }
    skip_field(cursor, {Kind::optional, attributes3_size});
    // For READ and then for WRITE: the most, the preferred size, and what to use multiples of.
    for (const Size::Of of : {Size::Of::read, Size::Of::write}) {
        for (const bool is_limit : {true, false, false}) {
            take(cursor, {of, is_limit}, visit);
        }
    }
    take(cursor, {Size::Of::readdir, false}, visit);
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
void each_attribute_size(Cursor cursor, const auto& visit) noexcept {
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
            take(cursor, {number == attribute_maxread ? Size::Of::read : Size::Of::write, true, 8},
                 visit);
        }
    }
}

/// Takes a copy of the cursor, at CREATE_SESSION's results (RFC 8881 §18.36.2).
void each_session_size(Cursor cursor, const auto& visit) noexcept {
    cursor.skip(16 + 4 + 4 + 4);  // The session's ID, sequence and flags, and its header pad.
    // The longest call, the longest reply, and the longest reply that is cached.
    for (const bool is_limit : {true, true, false}) {
        take(cursor, {Size::Of::message, is_limit}, visit);
    }
}

void each_size(std::uint32_t version, std::uint32_t procedure, Bytes results,
               const auto& visit) noexcept {
    Cursor cursor{results};
    if (version == 3 && procedure == proc_fsinfo) {
        each_fsinfo_size(cursor, visit);
    } else if (version == 4 && procedure == proc_compound) {
        each_result(cursor, [&](std::uint32_t number) {
            if (number == op_getattr) {
                each_attribute_size(cursor, visit);
            } else if (number == op_create_session) {
                each_session_size(cursor, visit);
            }
            return false;
        });
    }
}

}  // namespace

void lower_limits(std::uint32_t version, std::uint32_t procedure, MutableBytes results,
                  const Limits& limits) noexcept {
    // A READDIR pins a buffer of its full size for even the shortest listing.
    constexpr std::uint32_t longest_readdir = mib + 4 * kib;
    const std::array most{limits.read, limits.write, std::min(limits.message, longest_readdir),
                          limits.message};
    each_size(version, procedure, results, [&](const Size& size) {
        const std::uint64_t lowered =
            std::min<std::uint64_t>(size.in(results), most[static_cast<std::size_t>(size.of)]);
        if (size.width == 4) {
            store32(&results[size.offset], static_cast<std::uint32_t>(lowered));
        } else {
            store64(&results[size.offset], lowered);
        }
    });
}

StatedLimits stated_limits(std::uint32_t version, std::uint32_t procedure, Bytes results) noexcept {
    StatedLimits stated;
    each_size(version, procedure, results, [&](const Size& size) {
        const std::uint64_t value = size.in(results);
        if (size.is_limit && size.of == Size::Of::message) {
            stated.message = std::max(stated.message, value);
        } else if (size.is_limit) {
            stated.least_transfer =
                stated.most_transfer == 0 ? value : std::min(stated.least_transfer, value);
            stated.most_transfer = std::max(stated.most_transfer, value);
        }
    });
    return stated;
}

}  // namespace xprtrdma::rpc::nfs
