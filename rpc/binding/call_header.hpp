#pragma once

#include "rpc/binding/cursor.hpp"

namespace xprtrdma::rpc {

/// What RPCSEC_GSS does to a call (RFC 2203 §5).
enum class Protection : std::uint8_t {
    /// The call has another kind of credential.
    none,
    /// The call creates or destroys a security context.
    control,
    /// The header is signed, as for sec=krb5.
    header,
    /// The arguments and results are signed too, as for sec=krb5i.
    integrity,
    /// The arguments and results are encrypted, as for sec=krb5p.
    privacy,
};

/// The words that begin a call (RFC 5531 §9). Those that a short message lacks are 0.
struct CallHeader {
    CallHeader() = default;
    explicit CallHeader(const Scatter& message) noexcept;

    /// Whether the arguments and results are bare XDR, which may be read and changed.
    [[nodiscard]] bool plain() const noexcept {
        return protection == Protection::none || protection == Protection::header;
    }
    /// Whether the server checks `sequence`.
    [[nodiscard]] bool numbered() const noexcept { return protection >= Protection::header; }

    std::uint32_t xid = 0;
    std::uint32_t program = 0;
    std::uint32_t version = 0;
    std::uint32_t procedure = 0;
    std::uint32_t flavor = 0;
    Protection protection = Protection::none;
    /// The RPCSEC_GSS sequence number that libnfs gave the call.
    std::uint32_t sequence = 0;
};

/// A cursor at the start of a call's bare arguments. It has failed if they are encrypted.
Cursor arguments_of(const CallHeader& header, const Scatter& message) noexcept;

}  // namespace xprtrdma::rpc
