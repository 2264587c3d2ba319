#pragma once

// The layout of NFSv4's operations and attributes (RFC 7531, RFC 5662, RFC 7863, RFC 8276).

#include <array>
#include <cstdint>

#include "rpc/binding/nfs/outline.hpp"

namespace xprtrdma::rpc::nfs {

/// The operations that are told apart by name.
enum : std::uint32_t {
    op_access = 3,
    op_commit = 5,
    op_getattr = 9,
    op_open = 18,
    op_openattr = 19,
    op_putfh = 22,
    op_read = 25,
    op_readlink = 27,
    op_write = 38,
    op_exchange_id = 42,
    op_create_session = 43,
    op_layoutget = 50,
    op_sequence = 53,
    op_write_same = 70,
};

/// The last two attributes of a bitmap's first word.
constexpr std::uint32_t attribute_maxread = 30;
constexpr std::uint32_t attribute_maxwrite = 31;

/// NF4LNK, the type of a symbolic link.
constexpr std::uint32_t type_link = 5;

enum class Kind : std::uint8_t {
    end,
    fixed,     ///< `size` bytes.
    opaque,    ///< In results, of at most `size` bytes.
    array,     ///< Elements of `size` bytes.
    optional,  ///< A bool, then `size` bytes if it is true.
    fattr,     ///< In results, its values are bounded by an attribute_request.

    // Arguments only.
    write_data,
    read_count,
    max_count,  ///< A word that bounds the results, in units of `size` bytes.
    attribute_request,
    stateids,  ///< Each draws a word of results.
    create_type,
    locker,
    open_how,
    open_claim,
    layout_return,
    locations,
    state_protection,
    implementation,
    callback_security,

    // Results only.
    read_data,
    link_text,
    delegation,
    denied,     ///< `size` bytes that only a failure carries.
    counted,    ///< At most `size` bytes more than a max_count; cannot be walked.
    unbounded,  ///< Cannot be walked either.
};

struct Field {
    constexpr Field() = default;
    constexpr Field(std::uint16_t bytes) : kind(Kind::fixed), size(bytes) {}
    constexpr Field(Kind what, std::uint16_t bytes = 0) : kind(what), size(bytes) {}

    Kind kind = Kind::end;
    std::uint16_t size = 0;
};

struct Operation {
    std::uint8_t number = 0;
    std::array<Field, 6> arguments{};
    /// What follows the status.
    std::array<Field, 3> results{};

    /// Whatever its arguments are. Those of OPEN, OPENATTR and LAYOUTGET can make it more.
    Effect effect = Effect::state;

    // Derived from `results`.
    /// With the operation's number and status, but without what its arguments ask for.
    std::uint16_t max_results = 0;
    bool bounded = true;
    bool walkable = true;
};

/// Null if its layout is not known.
const Operation* find_operation(std::uint32_t number) noexcept;

/// The longest value of an attribute; 0 if it has no known bound.
std::uint32_t max_attribute(std::uint64_t number) noexcept;

}  // namespace xprtrdma::rpc::nfs
