#include "rpc/binding/nfs/outline.hpp"

#include "rpc/binding/nfs/fields.hpp"
#include "rpc/binding/nfs/nfs.hpp"

namespace xprtrdma::rpc::nfs {
namespace {

/// The side protocol for POSIX ACLs, which shares NFS's connection.
constexpr std::uint32_t acl_program = 100227;
constexpr std::uint32_t acl_setacl = 2;

// stable_how
constexpr std::uint32_t unstable = 0;
constexpr std::uint32_t file_sync = 2;

constexpr std::uint32_t stateid_size = 16;

constexpr std::uint32_t set_of(std::initializer_list<unsigned> procedures) {
    std::uint32_t set = 0;
    for (const unsigned procedure : procedures) {
        set |= 1U << procedure;
    }
    return set;
}

/// NULL, GETATTR, ROOT, LOOKUP, READLINK, READ, READDIR and STATFS (RFC 1094).
constexpr std::uint32_t harmless_in_version2 = set_of({0, 1, 3, 4, 5, 6, 16, 17});
/// NULL, GETATTR, LOOKUP, ACCESS, READLINK, READ, and READDIR to COMMIT (RFC 1813).
constexpr std::uint32_t harmless_in_version3 = set_of({0, 1, 3, 4, 5, 6, 16, 17, 18, 19, 20, 21});

/// Takes a copy of the cursor, at the operation's arguments.
Effect effect_of(const Operation& operation, Cursor arguments) noexcept {
    constexpr std::uint32_t share_access_write = 2;
    constexpr std::uint32_t iomode_read = 1;
    bool writes = false;
    if (operation.number == op_open) {
        writes = (arguments.words<5>()[1] & share_access_write) != 0;
        arguments.skip_opaque();
        writes = writes || arguments.word() != 0;  // OPEN4_CREATE
    } else if (operation.number == op_openattr) {
        writes = arguments.word() != 0;
    } else if (operation.number == op_layoutget) {
        writes = arguments.words<3>()[2] != iomode_read;
    }
    return writes ? Effect::files : operation.effect;
}

/// One walk through a call's arguments. `on_unstable` gets the position of each WRITE's stable_how
/// that says UNSTABLE.
template <typename OnUnstable>
class Walk {
public:
    Walk(const CallHeader& header, Cursor& arguments, OnUnstable on_unstable) noexcept
        : version_(header.version), arguments_(arguments), on_unstable_(on_unstable) {
        if (version_ == 4) {
            take_compound();
        } else {
            take_procedure(header.procedure);
        }
        if (!arguments_.ok() || ios_ != 1) {
            outline.io = {};
            outline.divisible = false;
        }
    }

    Outline outline;

private:
    void take_procedure(std::uint32_t procedure) noexcept {
        const std::uint32_t harmless = version_ == 3   ? harmless_in_version3
                                       : version_ == 2 ? harmless_in_version2
                                                       : 0;
        if (procedure >= 32 || (harmless >> procedure & 1) == 0) {
            outline.effect = Effect::files;
            outline.repeatable = version_ == 3 && procedure == proc_write;
        }
        const Io::Kind kind = procedure == proc_read     ? Io::Kind::read
                              : procedure == proc_write  ? Io::Kind::write
                              : procedure == proc_commit ? Io::Kind::commit
                                                         : Io::Kind::none;
        if (version_ == 3 && kind != Io::Kind::none) {
            take_handle();
            take_io(kind);
        }
    }

    void take_compound() noexcept {
        arguments_.skip_opaque();  // The tag.
        const auto [minor_version, count] = arguments_.words<2>();
        if (minor_version > last_minor_version) {
            arguments_.fail();
        }
        for (std::uint32_t left = count; left > 0 && arguments_.ok(); --left) {
            const Operation* const operation = find_operation(arguments_.word());
            if (operation == nullptr) {
                arguments_.fail();
                break;
            }
            const Effect effect = effect_of(*operation, arguments_);
            const auto at = static_cast<std::uint32_t>(arguments_.offset());
            take_operation(*operation);
            if (operation->number == op_sequence && left == count && arguments_.ok()) {
                outline.sequence_at = at;
            } else if (effect != Effect::none && operation->number != op_write) {
                outline.repeatable = false;
            }
            outline.divisible = outline.divisible && left == 1 && outline.repeatable;
            outline.effect = std::max(outline.effect, effect);
        }
        if (!arguments_.ok()) {
            outline.effect = Effect::files;
            outline.repeatable = false;
        }
    }

    void take_operation(const Operation& operation) noexcept {
        switch (operation.number) {
        case op_putfh:
            return take_handle();
        case op_read:
        case op_write:
            arguments_.skip(stateid_size);
            return take_io(operation.number == op_read ? Io::Kind::read : Io::Kind::write);
        case op_commit:
            return take_io(Io::Kind::commit);
        case op_write_same: {
            Cursor ahead = arguments_;
            ahead.skip(stateid_size);
            take_stability(ahead);
            return skip_fields(arguments_, operation.arguments);
        }
        default:
            skip_fields(arguments_, operation.arguments);
            // Of the operations that clients put before I/O, these leave the current file as it is.
            if (operation.number != op_getattr && operation.number != op_access &&
                operation.number != op_sequence) {
                handle_ = {};
            }
        }
    }

    void take_handle() noexcept {
        handle_ = arguments_.item();
        arguments_.skip_padded(static_cast<std::uint32_t>(handle_.length));
    }

    void take_stability(Cursor& cursor) noexcept {
        const std::size_t stable_at = cursor.offset();
        if (cursor.word() == unstable && cursor.ok()) {
            outline.unstable = true;
            on_unstable_(stable_at);
        }
    }

    void take_io(Io::Kind kind) noexcept {
        Io& io = outline.io = {.kind = kind, .handle = handle_, .offset_at = arguments_.offset()};
        const auto [high, low] = arguments_.words<2>();
        io.offset = std::uint64_t{high} << 32 | low;
        if (kind == Io::Kind::write) {
            arguments_.skip(version_ == 3 ? 4 : 0);  // NFSv3 gives the count twice.
            take_stability(arguments_);
        }
        io.count_at = arguments_.offset();
        io.count = arguments_.word();
        arguments_.skip_padded(kind == Io::Kind::write ? io.count : 0);
        outline.divisible = kind != Io::Kind::commit;
        ++ios_;
    }

    std::uint32_t version_;
    Cursor& arguments_;
    OnUnstable on_unstable_;
    /// The current file, or empty if its handle is not known.
    Extent handle_;
    unsigned ios_ = 0;
};

/// Moves to what follows the status and the attributes in a successful Io's results.
void seek_io_result(std::uint32_t version, Io::Kind kind, Cursor& results) noexcept {
    if (version == 4) {
        const std::uint32_t wanted = kind == Io::Kind::read    ? op_read
                                     : kind == Io::Kind::write ? op_write
                                                               : op_commit;
        if (!each_result(results, [&](std::uint32_t number) { return number == wanted; })) {
            results.fail();
        }
        return;
    }
    if (results.word() != status_ok) {
        results.fail();
    }
    if (kind != Io::Kind::read) {
        skip_field(results, {Kind::optional, 24});  // What the attributes were before.
    }
    skip_field(results, {Kind::optional, attributes3_size});
}

}  // namespace

Outline outline(const CallHeader& header, Cursor arguments) noexcept {
    if (header.program == acl_program && header.procedure == acl_setacl) {
        return {.effect = Effect::files, .repeatable = false, .io = {}};
    }
    if (header.program != program || header.procedure == 0) {
        return {};
    }
    return Walk(header, arguments, [](std::size_t) {}).outline;
}

void make_stable(const CallHeader& header, Cursor arguments, const Scatter& bytes) noexcept {
    Walk(header, arguments, [&](std::size_t stable_at) {
        std::array<std::byte, 4> word{};
        store32(word.data(), file_sync);
        bytes.slice(stable_at, word.size()).fill_from(word.data());
    });
}

std::optional<IoResult> find_io_result(std::uint32_t version, Io::Kind kind, Bytes reply) noexcept {
    const std::size_t start = find_results(reply);
    if (start == 0) {
        return std::nullopt;
    }
    Cursor results(reply);
    results.skip(start);
    seek_io_result(version, kind, results);
    IoResult result;
    if (kind == Io::Kind::read && version == 4) {
        result.eof = results.word() != 0;
    }
    if (kind != Io::Kind::commit) {
        result.count_at = results.offset();
        result.count = results.word();
    }
    if (kind == Io::Kind::read && version == 3) {
        result.eof = results.word() != 0;
        // The data's length word has to agree with the count.
        if (results.word() != result.count) {
            results.fail();
        }
    }
    if (kind == Io::Kind::write) {
        result.unstable = results.word() == unstable;
    }
    if (kind != Io::Kind::read) {
        const auto [high, low] = results.words<2>();
        result.verifier = std::uint64_t{high} << 32 | low;
    }
    return results.ok() ? std::optional(result) : std::nullopt;
}

}  // namespace xprtrdma::rpc::nfs
