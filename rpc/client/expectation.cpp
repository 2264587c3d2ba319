#include "rpc/client/expectation.hpp"

#include <cerrno>

#include "base/rpc_message.hpp"
#include "rpc/binding/nfs/nfs.hpp"

namespace xprtrdma::rpc {
namespace {

/// "3" or "4.1"; only "4" if the call does not show its minor version.
std::string version_of(const CallHeader& header, const Scatter& call) {
    std::string version = std::to_string(header.version);
    if (header.version == 4 && header.procedure != 0 && header.plain()) {
        Cursor cursor = arguments_of(header, call);
        cursor.skip_opaque();  // The COMPOUND's tag.
        const std::uint32_t minor = cursor.word();
        version += cursor.ok() ? '.' + std::to_string(minor) : "";
    }
    return version;
}

std::string flavor_name(std::uint32_t flavor) {
    return flavor == rpc_message::auth_none    ? "none"
           : flavor == rpc_message::auth_sys   ? "sys"
           : flavor == rpc_message::rpcsec_gss ? "krb5"
                                               : "flavor " + std::to_string(flavor);
}

[[noreturn]] void refuse_security(const Expected& expected, const std::string& used) {
    throw Error(
        EINVAL,
        "sec=%s was given, but the program's calls use %s; security belongs to the program, "
        "so set it there (sec= in a libnfs URL, or a CLIENT's cl_auth), or leave out sec=",
        expected.securities.front().c_str(), used.c_str());
}

}  // namespace

void check_version(const Expected& expected, const std::string& version) {
    const std::string& wanted = expected.nfs_version;
    if (!wanted.starts_with(version) && !version.starts_with(wanted)) {
        throw Error(
            EINVAL,
            "vers=%s was given, but the program uses NFS version %s; the version belongs to "
            "the program, so set it there (version= in a libnfs URL; 4.2 needs libnfs 8, and 4.1 "
            "needs 8.1), or leave out vers=",
            wanted.c_str(), version.c_str());
    }
}

void check_flavor(const Expected& expected, std::uint32_t flavor) {
    const std::string used = flavor_name(flavor);
    const auto fits = [&](const std::string& wanted) { return wanted.starts_with(used); };
    if (!expected.securities.empty() && std::ranges::none_of(expected.securities, fits)) {
        refuse_security(expected, used);
    }
}

bool check_call(const Expected& expected, const Scatter& call) {
    const CallHeader header(call);
    if (header.program != nfs::program) {
        return false;
    }
    check_version(expected, version_of(header, call));
    if (header.procedure == 0) {
        return false;
    }
    const std::string used =
        flavor_name(header.flavor) + (header.protection == Protection::integrity ? "i"
                                      : header.protection == Protection::privacy ? "p"
                                                                                 : "");
    if (!expected.securities.empty() && std::ranges::count(expected.securities, used) == 0) {
        refuse_security(expected, used);
    }
    return true;
}

void check_read_only(const CallHeader& header, const nfs::Outline& outline) {
    if (outline.effect != nfs::Effect::files) {
        return;
    }
    if (header.version == 4 && header.protection == Protection::privacy) {
        throw Error(EINVAL,
                    "ro cannot hold: krb5p hides what an NFSv4 call would change; use krb5i or "
                    "NFSv3, or leave out ro and have the server export read-only");
    }
    throw Error(EROFS,
                "did not send a call that would change the export (version %u, procedure %u), "
                "because the options say ro",
                header.version, header.procedure);
}

}  // namespace xprtrdma::rpc
