#include "bench/nfs/security.hpp"

#include <rpc/rpc.h>

#include <algorithm>

#include "bench/support/text.hpp"

namespace rpcbench::nfs {
namespace {

/// The name in the sec= option of mount and exports.
std::string flavour_name(std::uint32_t flavour) {
    switch (flavour) {
    case krb5_flavour:
        return "krb5";
    case krb5_flavour + 1:
        return "krb5i";
    case krb5_flavour + 2:
        return "krb5p";
    case RPCSEC_GSS:
        return "gss";
    default:
        return std::to_string(flavour);
    }
}

}  // namespace

void require_auth_sys(const Target& target, const Flavours& accepted) {
    // A server that lists AUTH_NONE takes any credentials, and treats the user as anonymous.
    const auto usable = [](std::uint32_t each) { return each == AUTH_SYS || each == AUTH_NONE; };
    if (accepted.empty() || std::ranges::any_of(accepted, usable)) {
        return;
    }
    std::string names;
    for (const std::uint32_t flavour : accepted) {
        names += fmt::format("{}{}", names.empty() ? "" : ":", flavour_name(flavour));
    }
    throw Failure(
        "cannot use {}: it is exported only with sec={}, and rpcbench has only sec=sys; add sys "
        "to the export's sec= option, or choose another export",
        target.text(), names);
}

}  // namespace rpcbench::nfs
