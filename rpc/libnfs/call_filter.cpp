#include "rpc/libnfs/call_filter.hpp"

#include "rpc/client/expectation.hpp"

namespace xprtrdma::libnfs {

using rpc::nfs::Io;

// libnfs asks the server to keep no reply, so this is the usual answer after a lost connection
// (RFC 8881 §2.10.6.1.3). libnfs would pass it on as an I/O error.
bool AdmittedCall::renew(const CallHeader& header, const Scatter& bytes,
                         Bytes results) const noexcept {
    constexpr std::uint32_t nfs4err_retry_uncached_rep = 10068;
    if (!has_slot(header.xid) || !outline.repeatable || !header.plain() ||
        rpc::Cursor(results).word() != nfs4err_retry_uncached_rep) {
        return false;
    }
    take_next_id(header.xid, bytes);
    return true;
}

void AdmittedCall::take_next_id(std::uint32_t xid, const Scatter& bytes) const noexcept {
    if (has_slot(xid)) {
        ++slot->given;
        slot->sent = false;
        SessionSlots::stamp(*slot, bytes, outline.sequence_at);
    }
}

void CallFilter::admit(const CallHeader& header, const Scatter& bytes, const rpc::Cursor& arguments,
                       bool can_sign, AdmittedCall& call) {
    call.outline = rpc::nfs::outline(header, arguments);
    const std::size_t sequence_at = call.outline.sequence_at;
    call.slot = sequence_at != 0 ? &slots_.take(header.xid, bytes, sequence_at) : nullptr;
    call.changed = call.slot != nullptr && SessionSlots::stamp(*call.slot, bytes, sequence_at);
    call.file.clear();
    check_owner(header.xid, call);
    if (options_.read_only) {
        rpc::check_read_only(header, call.outline);
    }
    if (call.changed && !header.plain() && !can_sign) {
        throw Error(EPROTONOSUPPORT,
                    "cannot go on with the session after a call that was not sent, because "
                    "Kerberos has signed the next; mount again");
    }

    // A WRITE is left unstable only if a loss of its data would be noticed.
    const Io& io = call.outline.io;
    if (!options_.sync && header.plain() && io.handle.length > 0 && io.kind != Io::Kind::read) {
        call.file.resize(io.handle.length);
        bytes.slice(io.handle.offset, io.handle.length)
            .copy_to(reinterpret_cast<std::byte*>(call.file.data()));
        if (io.kind == Io::Kind::commit) {
            call.commit_number = unstable_writes_.begin_commit(call.file, io);
        }
    } else if (call.outline.unstable) {
        if (!header.plain() && !can_sign) {
            throw Error(EPROTONOSUPPORT,
                        "cannot make a WRITE stable, because Kerberos has signed it; open the file "
                        "with O_SYNC, or use sec=krb5");
        }
        rpc::nfs::make_stable(header, arguments, bytes);
        call.changed = true;
    }
}

// The parent may have had its reply long ago, and have written newer data since. Even a LOOKUP is
// not harmless: libnfs may follow it with a REMOVE or a truncation.
void CallFilter::check_owner(std::uint32_t xid, const AdmittedCall& call) {
    if (!call.only_reads() && xids_.inherited(xid)) {
        throw Error(ECANCELED,
                    "did not go on with a call that the parent process had begun before fork: it "
                    "may change something, and the parent may have finished it; make the call "
                    "again if it is this process's to make");
    }
    if (call.slot != nullptr && !call.has_slot(xid)) {
        throw Error(ECANCELED, "did not send a call that libnfs has given up on");
    }
}

void CallFilter::check_result(const AdmittedCall& call, std::uint64_t offset,
                              const rpc::nfs::IoResult& result) {
    if (call.outline.io.kind == Io::Kind::write) {
        unstable_writes_.note_write(call.file, offset, result);
    } else {
        unstable_writes_.end_commit(call.file, call.commit_number, result.verifier);
    }
}

void report_failure(const rpc::Options& options) noexcept {
    rpc::last_error().capture();
    Log(options.transport.log).say(Level::error, "%s", rpc::last_error().text());
}

}  // namespace xprtrdma::libnfs
