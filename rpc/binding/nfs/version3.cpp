// RFC 8267 §4, over the XDR of RFC 1813.

#include "rpc/binding/nfs/nfs.hpp"

namespace xprtrdma::rpc::nfs {
namespace {

constexpr std::uint16_t status = 4;
constexpr std::uint16_t handle = 4 + 64;
constexpr std::uint16_t attributes = attributes3_size;
constexpr std::uint16_t post_op = 4 + attributes;
constexpr std::uint16_t wcc = 4 + 24 + post_op;
constexpr std::uint16_t created = status + 4 + handle + post_op + wcc;
// The count should cover all of this but the status; Linux's server spends it on the entries.
constexpr std::uint16_t listing = status + post_op + 8 + 8;

/// The longest results of each procedure, without file data, link text or directory entries.
constexpr auto max_results = std::to_array<std::uint16_t>({
    0,                                    // NULL
    status + attributes,                  // GETATTR
    status + wcc,                         // SETATTR
    status + handle + post_op + post_op,  // LOOKUP
    status + post_op + 4,                 // ACCESS
    status + post_op + 4,                 // READLINK
    status + post_op + 12,                // READ
    status + wcc + 16,                    // WRITE
    created,                              // CREATE
    created,                              // MKDIR
    created,                              // SYMLINK
    created,                              // MKNOD
    status + wcc,                         // REMOVE
    status + wcc,                         // RMDIR
    status + wcc + wcc,                   // RENAME
    status + post_op + wcc,               // LINK
    listing,                              // READDIR
    listing,                              // READDIRPLUS
    status + post_op + 52,                // FSSTAT
    status + post_op + 48,                // FSINFO
    status + post_op + 24,                // PATHCONF
    status + wcc + 8,                     // COMMIT
});

/// Skips `length` bytes if the next word is true. Decoders differ on a bool that is not 0 or 1.
void skip_optional(Cursor& cursor, std::uint32_t length) noexcept {
    const std::uint32_t present = cursor.word();
    if (present == 1) {
        cursor.skip(length);
    } else if (present != 0) {
        cursor.fail();
    }
}

void skip_sattr(Cursor& cursor) noexcept {
    for (const std::uint32_t length : {4U, 4U, 4U, 8U}) {  // mode, uid, gid, size
        skip_optional(cursor, length);
    }
    constexpr std::uint32_t set_to_client_time = 2;
    for (int time = 0; time < 2; ++time) {
        cursor.skip(cursor.word() == set_to_client_time ? 8 : 0);
    }
}

/// The word that lies `gap` bytes after the file handle.
std::uint32_t word_after_handle(Cursor& arguments, std::uint32_t gap) noexcept {
    arguments.skip_opaque();
    arguments.skip(gap);
    return arguments.word();
}

class Version3 final : public Binding {
public:
    [[nodiscard]] bool lists(std::uint32_t procedure) const noexcept override {
        return procedure < max_results.size();
    }

    void describe(Cursor& arguments, CallShape& shape) const noexcept override {
        std::uint64_t results = max_results[shape.procedure];
        switch (shape.procedure) {
        case proc_read:
            shape.max_result = shape.requested = word_after_handle(arguments, 8);
            shape.result_requested = arguments.ok();
            break;
        case proc_readlink:
            shape.max_result = max_link;
            break;
        case proc_write:
            arguments.skip_opaque();
            arguments.skip(16);
            shape.item = arguments.item();
            break;
        case proc_symlink:
            arguments.skip_opaque();
            arguments.skip_opaque();
            skip_sattr(arguments);
            shape.item = arguments.item();
            break;
        case proc_readdir:
        case proc_readdirplus:
            shape.requested =
                word_after_handle(arguments, shape.procedure == proc_readdir ? 16 : 20);
            results += shape.requested;
            break;
        default:
            shape.reports_limits = shape.procedure == proc_fsinfo;
        }
        if (arguments.ok()) {
            shape.max_reply = reply_bound(results);
        }
    }

    bool seek_result(std::uint32_t procedure, Cursor& results) const noexcept override {
        if ((procedure != proc_read && procedure != proc_readlink) || results.word() != status_ok) {
            return false;
        }
        skip_optional(results, attributes);
        results.skip(procedure == proc_read ? 8 : 0);  // count, eof
        return true;
    }
};

constexpr Version3 binding3;

}  // namespace

const Binding& version3() noexcept {
    return binding3;
}

}  // namespace xprtrdma::rpc::nfs
