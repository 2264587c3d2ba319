#pragma once

// What an NFS call would do, for the options that depend on that, such as ro and sync. Everything
// here takes any bytes, and allocates nothing.

#include <optional>

#include "rpc/binding/call_header.hpp"

namespace xprtrdma::rpc::nfs {

/// What a call can change on the server.
enum class Effect : std::uint8_t {
    none,
    /// Only what NFSv4 keeps for a client: its opens, locks and sessions.
    state,
    /// The export. A call that cannot be understood counts as this.
    files,
};

/// A READ, a WRITE or a COMMIT. Positions count from the start of the bytes that were outlined.
struct Io {
    enum class Kind : std::uint8_t { none, read, write, commit };

    Kind kind = Kind::none;
    /// Empty if the call finds the file in another way.
    Extent handle;
    std::uint64_t offset = 0;
    std::uint32_t count = 0;
    std::size_t offset_at = 0;
    /// Where the count is. For a WRITE, this is the length word that the data follows.
    std::size_t count_at = 0;
};

struct Outline {
    Effect effect = Effect::none;
    /// Whether it has a WRITE or a WRITE_SAME that the server need not put on stable storage.
    bool unstable = false;
    /// Whether several calls, each for a part of `io`'s bytes, would do the same.
    bool divisible = false;
    /// Whether running it twice does no harm, because it only reads, or writes a file's data.
    bool repeatable = true;
    /// Where the arguments of its SEQUENCE are, or 0 if it is in no session.
    std::uint32_t sequence_at = 0;
    /// None unless the call has just one.
    Io io;
};

/// `arguments` is at the start of the call's bare arguments. If they cannot be read, as under
/// krb5p, it is a cursor that has failed, and only the procedure is looked at.
Outline outline(const CallHeader& header, Cursor arguments) noexcept;

/// Turns each UNSTABLE WRITE into a FILE_SYNC one, in place. `arguments` is a cursor on `bytes`.
void make_stable(const CallHeader& header, Cursor arguments, const Scatter& bytes) noexcept;

/// What the server says of an Io that has succeeded.
struct IoResult {
    /// How many bytes were read or written, and where the reply says so. NFSv3 says it twice for a
    /// READ; the other place is the length word that the data follows.
    std::uint32_t count = 0;
    std::size_t count_at = 0;
    bool eof = false;
    bool unstable = false;
    /// For a WRITE or a COMMIT. It changes whenever the server may have lost unstable data.
    std::uint64_t verifier = 0;
};

/// None if the Io failed. `reply` is a whole RPC reply, but need not hold a READ's data.
std::optional<IoResult> find_io_result(std::uint32_t version, Io::Kind kind, Bytes reply) noexcept;

}  // namespace xprtrdma::rpc::nfs
