#include "bench/nfs.hpp"

#include <nfs3.h>

#include "bench/nfs_status.hpp"
#include "bench/text.hpp"

namespace rpcbench {

static_assert(wrong_pattern_status == NFS3ERR_IO);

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

/// A procedure's results, with whatever decoding them allocated.
template <typename Results, bool_t (*routine)(XDR*, Results*)>
struct Decoded : Results {
    Decoded() : Results{} {}
    Decoded(const Decoded&) = delete;
    Decoded& operator=(const Decoded&) = delete;
    ~Decoded() { xdr_free(as_xdrproc(routine), static_cast<Results*>(this)); }
};

/// Overrides the 25 seconds of rpcgen's stubs.
CLIENT* impatient(CLIENT* client) {
    timeval timeout = setup_timeout;
    clnt_control(client, CLSET_TIMEOUT, &timeout);
    return client;
}

void require_reply(CLIENT* client, std::string_view procedure, clnt_stat status) {
    if (status != RPC_SUCCESS) {
        throw Failure("{} failed: {}", procedure, explain_call(client, status));
    }
}

nfs_fh3 handle_of(std::string& bytes) {
    return {{static_cast<u_int>(bytes.size()), bytes.data()}};
}

Owned<CLIENT> connect_mount(const std::string& host, std::optional<std::uint16_t> port) {
    if (port) {
        return connect_tcp({host, port}, MOUNT_PROGRAM, MOUNT_V3,
                           "start the server's mountd, or correct --mount-port");
    }
    // libtirpc's own connect has no time limit.
    connect_tcp({host, PMAPPORT}, PMAPPROG, PMAPVERS,
                "start rpcbind and the NFS server there, or give --mount-port");
    Owned<CLIENT> client(
        clnt_create_timed(host.c_str(), MOUNT_PROGRAM, MOUNT_V3, "tcp", &setup_timeout));
    if (!client) {
        throw Failure("cannot find MOUNT version 3 on {}: {}; start mountd, or give --mount-port",
                      host, clnt_sperrno(rpc_createerr.cf_stat));
    }
    return client;
}

std::string explain_mount_status(mountstat3 status) {
    switch (status) {
    case MNT3ERR_PERM:
    case MNT3ERR_ACCES:
        return "access denied; export it to this host, with 'insecure' unless you are root";
    case MNT3ERR_NOENT:
    case MNT3ERR_NOTDIR:
        return "no such directory; showmount -e lists the exports";
    default:
        return fmt::format("the server answered with MOUNT status {}; see its log",
                           static_cast<int>(status));
    }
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

std::string mount(const Target& target, std::optional<std::uint16_t> port) {
    if (target.directory.size() > MNTPATHLEN) {
        throw Failure("cannot mount a path of more than {} bytes; use a shorter one", MNTPATHLEN);
    }
    const auto client = connect_mount(target.server.host, port);
    client->cl_auth = credentials_for(Scheme::nfs).release();
    std::string directory = target.directory;
    dirpath path = directory.data();
    Decoded<mountres3, xdr_mountres3> result;
    if (const clnt_stat status = mountproc3_mnt_3(&path, &result, impatient(client.get()))) {
        throw Failure("cannot mount {}: {}; check that mountd is what listens on that port",
                      target.text(), clnt_sperrno(status));
    }
    if (result.fhs_status != MNT3_OK) {
        throw Failure("cannot mount {}: {}", target.text(),
                      explain_mount_status(result.fhs_status));
    }
    // This only takes us off the server's advisory list; the handle stays good (RFC 1813 §5.2.3).
    mountproc3_umnt_3(&path, nullptr, client.get());
    const fhandle3& handle = result.mountres3_u.mountinfo.fhandle;
    return {handle.fhandle3_val, handle.fhandle3_len};
}

void ping(CLIENT* client) {
    require_reply(client, "NULL", nfsproc3_null_3(nullptr, nullptr, impatient(client)));
}

void Limits::require_read(std::uint32_t size) const {
    require_size(size, read, "READ");
}

void Limits::require_write(std::uint32_t size) const {
    require_size(size, write, "WRITE");
}

Limits limits(CLIENT* client, std::string directory) {
    FSINFO3args arguments{handle_of(directory)};
    FSINFO3res result{};
    require_reply(client, "FSINFO", nfsproc3_fsinfo_3(&arguments, &result, impatient(client)));
    if (result.status != NFS3_OK) {
        throw Failure("FSINFO failed: {}", explain_nfs_status(result.status));
    }
    return {result.FSINFO3res_u.resok.rtmax, result.FSINFO3res_u.resok.wtmax};
}

std::optional<std::string> create(CLIENT* client, std::string directory, std::string name,
                                  std::string& refusal) {
    // Unchecked, because a resent GUARDED would fail on its own work.
    CREATE3args arguments{{handle_of(directory), name.data()}, {UNCHECKED, {}}};
    arguments.how.createhow3_u.obj_attributes.mode = {TRUE, {0600}};
    Decoded<CREATE3res, xdr_CREATE3res> created;
    require_reply(client, "CREATE", nfsproc3_create_3(&arguments, &created, impatient(client)));
    if (created.status != NFS3_OK) {
        refusal = explain_nfs_status(created.status);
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
    require_reply(client, "REMOVE", nfsproc3_remove_3(&arguments, &result, impatient(client)));
    if (result.status != NFS3_OK && result.status != NFS3ERR_NOENT) {
        throw Failure("REMOVE failed: {}", explain_nfs_status(result.status));
    }
}

}  // namespace nfs
}  // namespace rpcbench
