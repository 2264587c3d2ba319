#include "rpc/binding/call_header.hpp"

#include "base/rpc_message.hpp"
#include "rpc/binding/cursor.hpp"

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

}  // namespace xprtrdma::rpc
