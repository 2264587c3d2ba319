#pragma once

// What each program's binding implements. Its users need only rpc/binding/binding.hpp.

#include "rpc/binding/binding.hpp"
#include "rpc/binding/cursor.hpp"

namespace xprtrdma::rpc {

/// One version of one program. It never changes, and lasts as long as the process.
class Binding {
public:
    [[nodiscard]] virtual bool lists(std::uint32_t procedure) const noexcept = 0;

    /// Fills in the items and the bound of a listed procedure's call.
    virtual void describe(Cursor& arguments, CallShape& shape) const noexcept = 0;

    /// Moves to the length word of a listed procedure's eligible result. False if there is none.
    virtual bool seek_result(std::uint32_t procedure, Cursor& results) const noexcept = 0;

protected:
    ~Binding() = default;
};

/// The longest body of a credential or verifier (RFC 5531 §8.2).
constexpr std::uint32_t max_auth_bytes = 400;

/// The longest RPC reply to a call whose results take at most `results` bytes.
constexpr std::size_t reply_bound(std::uint64_t results) {
    constexpr std::uint64_t header = 24 + max_auth_bytes;
    constexpr std::uint64_t program_mismatch = 8;  // The longest error (RFC 5531 §9).
    return std::min<std::uint64_t>(header + std::max((results + 3) / 4 * 4, program_mismatch),
                                   SIZE_MAX);
}

}  // namespace xprtrdma::rpc
