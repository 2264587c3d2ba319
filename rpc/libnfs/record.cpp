#include "rpc/libnfs/record.hpp"

#include <cerrno>

#include "base/rpc_message.hpp"
#include "rpc/binding/nfs/nfs.hpp"

namespace xprtrdma::libnfs {

std::size_t record_size(const Scatter& bytes) noexcept {
    rpc::Cursor cursor(bytes);
    const std::uint32_t mark = cursor.word();
    return cursor.ok() ? mark_size + (mark & ~last_fragment) : SIZE_MAX;
}

Scatter call_in(const Scatter& bytes) noexcept {
    const std::size_t start = std::min(mark_size, bytes.length());
    return bytes.slice(start, std::min(record_size(bytes), bytes.length()) - start);
}

// An NFS status is the one failure that libnfs passes on cleanly for every call. The zeros after
// it stand for the absent attributes of any NFSv3 procedure, or an empty tag and result array.
// Under privacy only the server can make results, so the failure is then one of RPC.
FailureRecord failure_record(const CallHeader& call, int code) noexcept {
    constexpr std::uint32_t nfserr_io = 5;
    constexpr std::uint32_t nfserr_rofs = 30;
    constexpr std::uint32_t size = sizeof(FailureRecord);
    const std::uint32_t status = code == EROFS ? nfserr_rofs : nfserr_io;
    const bool has_status = call.program == rpc::nfs::program && call.procedure != 0 &&
                            call.protection != Protection::privacy;
    FailureRecord record{};
    store32(record.data(), last_fragment | (size - 4));
    store32(&record[4], call.xid);
    store32(&record[8], rpc_message::reply);
    if (!has_status) {
        store32(&record[24], rpc_message::system_err);
    } else if (call.protection == Protection::integrity) {
        // The results follow a length and the sequence number, and an empty checksum follows them.
        store32(&record[28], size - 36);
        store32(&record[32], call.sequence);
        store32(&record[36], status);
    } else {
        store32(&record[28], status);
    }
    return record;
}

}  // namespace xprtrdma::libnfs
