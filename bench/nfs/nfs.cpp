#include "bench/nfs/nfs.hpp"

#include <nfs3.h>

#include "bench/nfs/nfs_status.hpp"
#include "bench/support/text.hpp"

namespace rpcbench {

static_assert(wrong_pattern_status == NFS3ERR_IO && read_only_status == NFS3ERR_ROFS);

std::string explain_nfs_status(std::uint32_t status) {
    switch (status) {
    case NFS3ERR_PERM:
    case NFS3ERR_ACCES:
        return "permission denied; choose a directory that this user may write on the server";
    case NFS3ERR_ROFS:
        return "the export is read-only; export it with rw, or choose another";
    case NFS3ERR_NOSPC:
    case NFS3ERR_DQUOT:
    case NFS3ERR_FBIG:
        return "no room on the server; free some, or lower --size or --depth";
    case NFS3ERR_NOTDIR:
        return "that is not a directory; name one";
    case NFS3ERR_STALE:
        return "stale file handle; something removed the file or the export";
    default:
        return fmt::format("the server answered with NFS status {}; see its log", status);
    }
}

namespace nfs {
namespace {

void require_reply(CLIENT* client, std::string_view procedure, clnt_stat status) {
    if (status != RPC_SUCCESS) {
        throw Failure("{} failed: {}", procedure, explain_call(client, status));
    }
}

nfs_fh3 handle_of(std::string& bytes) {
    return {{static_cast<u_int>(bytes.size()), bytes.data()}};
}

void require_size(std::uint32_t size, std::uint32_t limit, std::string_view procedure) {
    if (size > limit) {
        throw Failure(
            "--size {} is more than the server's largest {}, which is {}; lower it, or raise the "
            "server's limit (max_block_size on Linux)",
            size_text(size), procedure, size_text(limit));
    }
}

}  // namespace

void ping(CLIENT* client) {
    const clnt_stat status = nfsproc3_null_3(nullptr, nullptr, with_setup_timeout(client));
    if (status == RPC_PROGVERSMISMATCH) {
        rpcvers_t version = 0;
        clnt_control(client, CLGET_VERS, &version);
        throw Failure("NULL failed: the RDMA port answers, but not in NFSv{}; {}", version,
                      version == NFS_V3 ? "enable that version on the server"
                                        : "start rpcbind and mountd for NFSv3, or enable NFSv4");
    }
    require_reply(client, "NULL", status);
}

bool lacks_version(CLIENT* client) {
    return nfsproc3_null_3(nullptr, nullptr, with_setup_timeout(client)) == RPC_PROGVERSMISMATCH;
}

void TransferLimits::require_read(std::uint32_t size) const {
    require_size(size, read, "READ");
}

void TransferLimits::require_write(std::uint32_t size) const {
    require_size(size, write, "WRITE");
}

TransferLimits limits(CLIENT* client, std::string directory) {
    FSINFO3args arguments{handle_of(directory)};
    FSINFO3res result{};
    require_reply(client, "FSINFO",
                  nfsproc3_fsinfo_3(&arguments, &result, with_setup_timeout(client)));
    if (result.status != NFS3_OK) {
        throw Failure("FSINFO failed: {}", explain_nfs_status(result.status));
    }
    return {result.FSINFO3res_u.resok.rtmax, result.FSINFO3res_u.resok.wtmax};
}

std::optional<std::string> create(CLIENT* client, std::string directory, std::string name,
                                  std::uint32_t& refusal) {
    // The mode is UNCHECKED because a GUARDED CREATE that is resent would fail on the file that its
    // first attempt made.
    CREATE3args arguments{{handle_of(directory), name.data()}, {UNCHECKED, {}}};
    arguments.how.createhow3_u.obj_attributes.mode = {TRUE, {0600}};
    Decoded<CREATE3res, xdr_CREATE3res> created;
    require_reply(client, "CREATE",
                  nfsproc3_create_3(&arguments, &created, with_setup_timeout(client)));
    if (created.status != NFS3_OK) {
        refusal = created.status;
        return {};
    }
    // CREATE need not return the handle.
    LOOKUP3args where{arguments.where};
    Decoded<LOOKUP3res, xdr_LOOKUP3res> found;
    require_reply(client, "LOOKUP", nfsproc3_lookup_3(&where, &found, client));
    if (found.status != NFS3_OK) {
        throw Failure("LOOKUP failed: {}", explain_nfs_status(found.status));
    }
    const auto& handle = found.LOOKUP3res_u.resok.object.data;
    return std::string(handle.data_val, handle.data_len);
}

void remove(CLIENT* client, std::string directory, std::string name) {
    REMOVE3args arguments{{handle_of(directory), name.data()}};
    REMOVE3res result{};
    require_reply(client, "REMOVE",
                  nfsproc3_remove_3(&arguments, &result, with_setup_timeout(client)));
    if (result.status != NFS3_OK && result.status != NFS3ERR_NOENT) {
        throw Failure("REMOVE failed: {}", explain_nfs_status(result.status));
    }
}

}  // namespace nfs
}  // namespace rpcbench
