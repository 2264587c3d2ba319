#pragma once

// The functions that libnfs is made to call instead. For a context that is not attached, each
// passes its arguments on.

#include "rpc/libnfs/abi.hpp"
#include "rpc/libnfs/import_table.hpp"
#include "rpc/libnfs/loaded.hpp"

namespace xprtrdma::libnfs {

/// The C library's functions. These are all that correct operation needs. Throws Error.
void hook_sockets(const ImportTable& table);

/// libnfs's own functions, which show where payloads live and so save copying them. It does
/// nothing for an unknown release, or for a libnfs that calls them directly, as one linked with
/// -Bsymbolic does. Throws Error.
void hook_hints(const ImportTable& table, const Loaded& libnfs);

/// Keeps the queues of libnfs 4 and 5 whole, in every context. It does nothing for another release,
/// or for one linked with -Bsymbolic. Throws Error.
void hook_queues(const ImportTable& table, const Loaded& libnfs);

/// Call it as libnfs reconnects. It puts the calls that libnfs 4 or 5 will now resend back in the
/// order in which they were made. They then time out in that order too, which avoids the same fault
/// where no hook can mend it. Both arguments are the context's. Throws std::bad_alloc.
void restore_queue_order(PduQueue& queue, std::uint32_t next_xid);

/// The GSS library's functions, so that a call can be signed again when it is resent. It does
/// nothing for a libnfs without Kerberos, or an unknown release. Throws Error.
void hook_gss(const ImportTable& table, const Loaded& libnfs);

}  // namespace xprtrdma::libnfs
