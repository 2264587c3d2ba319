#pragma once

#include "rpc/client/client.hpp"
#include "rpc/libnfs/record.hpp"
#include "rpc/libnfs/session_slots.hpp"
#include "rpc/libnfs/unstable_writes.hpp"
#include "rpc/libnfs/xids.hpp"

namespace xprtrdma::libnfs {

/// What the filter keeps of one call until its reply.
struct AdmittedCall {
    [[nodiscard]] bool only_reads() const noexcept {
        return outline.io.kind == rpc::nfs::Io::Kind::read && outline.repeatable;
    }

    /// Tells its session slot that the transport has taken the call with this XID.
    void begin_try(std::uint32_t xid) const noexcept {
        if (has_slot(xid)) {
            slot->submitted = true;
        }
    }
    /// Tells the slot that the transport is done with it, and whether it was sent.
    void end_try(std::uint32_t xid, bool sent) const noexcept {
        if (has_slot(xid)) {
            slot->submitted = false;
            slot->sent = slot->sent || sent;
        }
    }
    /// False if it is in no session, or if libnfs has given its slot to a later call.
    [[nodiscard]] bool has_slot(std::uint32_t xid) const noexcept {
        return slot != nullptr && slot->xid == xid;
    }
    /// In a session, makes `bytes` a new call in the same slot. The server has run the last one.
    void take_next_id(std::uint32_t xid, const Scatter& bytes) const noexcept;
    /// For a call that has been resent. If its reply says only that the server has run it and kept
    /// no result, and running it again does no harm, this makes `bytes` a new call in the same slot
    /// and returns true.
    [[nodiscard]] bool renew(const CallHeader& header, const Scatter& bytes,
                             Bytes results) const noexcept;

    rpc::nfs::Outline outline;
    /// Null unless it is in a session.
    SessionSlots::Slot* slot = nullptr;
    /// Whether its arguments were changed, so that a signed call has to be signed again.
    bool changed = false;
    /// The file's handle, if check_result() has to see the reply; otherwise empty.
    std::string file;
    std::uint64_t commit_number = 0;
};

/// Applies ro, sync and async to a context's calls, keeps its session's slots in step, and keeps a
/// child process from repeating its parent's calls. It serves RDMA and TCP alike, under the lock of
/// whichever carries the calls.
class CallFilter : Immovable {
public:
    /// Both outlive it.
    CallFilter(const rpc::Options& options, Xids& xids) noexcept : options_(options), xids_(xids) {}

    /// Looks at a call before it is sent, and may change it in place. `arguments` is a cursor on
    /// `bytes`. `can_sign` says whether the caller could sign the call again. Throws Error if the
    /// call must not be sent.
    void admit(const CallHeader& header, const Scatter& bytes, const rpc::Cursor& arguments,
               bool can_sign, AdmittedCall& call);
    /// Throws Error if this is a child process, and the call is its parent's and is not a READ; or
    /// if libnfs has given its slot to a later call.
    void check_owner(std::uint32_t xid, const AdmittedCall& call);
    /// For a call that has a `file`, and has succeeded; a WRITE at this offset. Throws Error if
    /// the program must be told that it failed.
    void check_result(const AdmittedCall& call, std::uint64_t offset,
                      const rpc::nfs::IoResult& result);

private:
    const rpc::Options& options_;
    Xids& xids_;
    SessionSlots slots_;
    UnstableWrites unstable_writes_;
};

/// Makes the exception being handled this thread's last error, and logs it.
void report_failure(const rpc::Options& options) noexcept;

}  // namespace xprtrdma::libnfs
