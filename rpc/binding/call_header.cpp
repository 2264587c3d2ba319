#include "rpc/binding/call_header.hpp"

#include "base/rpc_message.hpp"

namespace xprtrdma::rpc {
namespace {

Protection protection_of(std::uint32_t gss_procedure, std::uint32_t service) noexcept {
    if (gss_procedure != rpc_message::gss_data) {
        return Protection::control;
    }
    // An unknown service is treated as the one that allows us the least.
    return service == 1   ? Protection::header
           : service == 2 ? Protection::integrity
                          : Protection::privacy;
}

}  // namespace

CallHeader::CallHeader(const Scatter& message) noexcept {
    Cursor cursor(message);
    const auto words = cursor.words<7>();
    xid = words[0];
    program = words[3];
    version = words[4];
    procedure = words[5];
    flavor = words[6];
    if (flavor == rpc_message::rpcsec_gss) {
        const auto [length, gss_version, gss_procedure, number, service] = cursor.words<5>();
        protection = protection_of(gss_procedure, service);
        sequence = number;
    }
}

Cursor arguments_of(const CallHeader& header, const Scatter& message) noexcept {
    Cursor cursor(message);
    cursor.skip(28);  // To the credential's body.
    cursor.skip_opaque();
    cursor.skip(4);  // To the verifier's.
    cursor.skip_opaque();
    if (header.protection == Protection::integrity) {
        cursor.skip(8);  // The length of what is signed, and the sequence number.
    } else if (!header.plain()) {
        cursor.fail();
    }
    return cursor;
}

}  // namespace xprtrdma::rpc
