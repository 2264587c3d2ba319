#include "rpc/client/rejection.hpp"

#include "base/rpc_message.hpp"
#include "rpc/binding/cursor.hpp"

namespace xprtrdma::rpc {
namespace {

constexpr const char* malformed_reply = "its reply has no valid RPC header; check its log";

/// The words for an auth_stat.
const char* auth_error_text(std::uint32_t status) noexcept {
    switch (status) {
    case 1:
        return "it does not accept the credential (AUTH_BADCRED); check that it exports to this "
               "host's address on the RDMA network, and the credential";
    case 2:
        return "the credential has expired (AUTH_REJECTEDCRED); make a new one";
    case 3:
        return "the verifier is wrong (AUTH_BADVERF); make a new credential";
    case 4:
        return "the verifier has expired or was replayed (AUTH_REJECTEDVERF); make a new "
               "credential";
    case 5:
        return "the credential is too weak (AUTH_TOOWEAK); use a flavor that it allows, such as "
               "one in the export's sec=";
    case 13:
        return "it does not know the security context (RPCSEC_GSS_CREDPROBLEM); make a new one";
    case 14:
        return "the security context has expired (RPCSEC_GSS_CTXPROBLEM); make a new one";
    default:
        return "authentication failed; check the credential, and its log";
    }
}

/// The words for an accept_stat that is followed by nothing.
const char* accept_error_text(std::uint32_t status) noexcept {
    switch (status) {
    case rpc_message::prog_unavail:
        return "it does not serve that program (PROG_UNAVAIL); check the port and the program's "
               "number";
    case rpc_message::proc_unavail:
        return "it lacks that procedure (PROC_UNAVAIL); check the procedure's number";
    case rpc_message::garbage_args:
        return "it cannot decode the arguments (GARBAGE_ARGS); check their XDR";
    case rpc_message::system_err:
        return "it had an internal error, such as a lack of memory (SYSTEM_ERR); check its log";
    default:
        return malformed_reply;
    }
}

}  // namespace

void explain_rejection(const CallShape& call, Bytes reply, Fault& text) noexcept {
    Cursor cursor(reply);
    const auto [xid, type, reply_status] = cursor.words<3>();
    const bool accepted = reply_status == rpc_message::accepted;
    if (accepted) {
        cursor.skip(4);  // The verifier's flavor.
        cursor.skip_opaque();
    }
    const std::uint32_t status = cursor.word();

    Fault reason;
    if (status == (accepted ? rpc_message::prog_mismatch : rpc_message::rpc_mismatch)) {
        const auto [lowest, highest] = cursor.words<2>();
        reason.set(0, "it has only versions %u to %u of %s; use one of those", lowest, highest,
                   accepted ? "that program (PROG_MISMATCH)" : "RPC (RPC_MISMATCH)");
    } else {
        reason.set(0, "%s",
                   accepted                            ? accept_error_text(status)
                   : status == rpc_message::auth_error ? auth_error_text(cursor.word())
                                                       : malformed_reply);
    }
    const bool valid =
        cursor.ok() && type == rpc_message::reply && reply_status <= rpc_message::denied;
    text.set(0, "the server rejected procedure %u of program %u version %u: %s", call.procedure,
             call.program, call.version, valid ? reason.text() : malformed_reply);
}

}  // namespace xprtrdma::rpc
