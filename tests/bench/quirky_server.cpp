// An NFSv3 server over iWARP, with MOUNT over TCP, that misbehaves on request. It exports each
// directory under its current one, and the directory's name is the quirk:
//
//   short      moves at most 1000 bytes in a call      small      allows only 8 KiB in FSINFO
//   restart    loses the first WRITE, once             amnesia    restarts before every COMMIT
//   full       has no room beyond 4 KiB                broken     cannot read beyond 4 KiB
//   flip       flips the last bit of each READ         shifted    reads from offset 0, always
//   stale      ignores WRITEs that would overwrite     readonly   refuses CREATE
//   strict     refuses a WRITE that is not FILE_SYNC
//
// It prints its RDMA port and its MOUNT port. A file handle is a relative path.

#include <fcntl.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <string>
#include <utility>

#include <nfs3.h>
#include <xprtrdma/tirpc.h>

#include "base/descriptor.hpp"
#include "bench/nfs/client.hpp"

namespace {

using rpcbench::as_xdrproc;

constexpr count3 largest = 1024 * 1024;
char data[largest];
std::string reply_handle;
char boots = 0;
bool restarted = false;

std::string path_of(const nfs_fh3& handle) {
    return {handle.data.data_val, handle.data.data_len};
}

std::string path_of(const diropargs3& where) {
    return path_of(where.dir) + "/" + where.name;
}

bool has(const nfs_fh3& handle, const char* quirk) {
    return path_of(handle).starts_with(quirk);
}

xprtrdma::Descriptor open_file(const std::string& path, int flags) {
    return xprtrdma::Descriptor(open(path.c_str(), flags, 0600));
}

void restart(const nfs_fh3& file) {
    open_file(path_of(file), O_WRONLY | O_TRUNC);
    ++boots;
}

void serve(dirpath& path, mountres3& result) {
    reply_handle = path + 1;
    result.fhs_status = access(reply_handle.c_str(), F_OK) == 0 ? MNT3_OK : MNT3ERR_NOENT;
    result.mountres3_u.mountinfo.fhandle = {u_int(reply_handle.size()), reply_handle.data()};
}

void serve(FSINFO3args& call, FSINFO3res& result) {
    FSINFO3resok& ok = result.FSINFO3res_u.resok;
    ok.rtmax = ok.wtmax = has(call.fsroot, "small") ? 8192 : largest;
}

void serve(LOOKUP3args& call, LOOKUP3res& result) {
    reply_handle = path_of(call.what);
    if (access(reply_handle.c_str(), F_OK) != 0) {
        result.status = NFS3ERR_NOENT;
    } else {
        result.LOOKUP3res_u.resok.object = {{u_int(reply_handle.size()), reply_handle.data()}};
    }
}

void serve(CREATE3args& call, CREATE3res& result) {
    if (has(call.where.dir, "readonly")) {
        result.status = NFS3ERR_ROFS;
    } else {
        const bool empty = call.how.createhow3_u.obj_attributes.size.set_it;
        open_file(path_of(call.where), O_WRONLY | O_CREAT | (empty ? O_TRUNC : 0));
    }
}

void serve(REMOVE3args& call, REMOVE3res& result) {
    result.status = unlink(path_of(call.object).c_str()) == 0 ? NFS3_OK : NFS3ERR_NOENT;
}

void serve(READ3args& call, READ3res& result) {
    const auto file = open_file(path_of(call.file), O_RDONLY);
    const off_t offset = has(call.file, "shifted") ? 0 : off_t(call.offset);
    const count3 most = std::min(call.count, has(call.file, "short") ? 1000 : largest);
    const ssize_t count = pread(file.get(), data, most, offset);
    if (count < 0 || (has(call.file, "broken") && offset >= 4096)) {
        result.status = NFS3ERR_IO;
        return;
    }
    if (has(call.file, "flip") && count != 0) {
        data[count - 1] ^= 1;
    }
    const bool eof = offset + count >= lseek(file.get(), 0, SEEK_END);
    result.READ3res_u.resok = {{}, count3(count), eof, {u_int(count), data}};
}

void serve(WRITE3args& call, WRITE3res& result) {
    const auto file = open_file(path_of(call.file), O_RDWR);
    const auto offset = off_t(call.offset);
    const count3 count = std::min(call.count, has(call.file, "short") ? 1000 : largest);
    if (has(call.file, "restart") && offset != 0 && !std::exchange(restarted, true)) {
        restart(call.file);
    }
    const bool ignored = has(call.file, "stale") &&
                         pread(file.get(), data, count, offset) == count &&
                         std::string_view(data, count).find_first_not_of('\0') != std::string::npos;
    if (has(call.file, "strict") && call.stable != FILE_SYNC) {
        result.status = NFS3ERR_ACCES;
    } else if ((has(call.file, "full") && offset + count > 4096) ||
               (!ignored && pwrite(file.get(), call.data.data_val, count, offset) != count)) {
        result.status = NFS3ERR_NOSPC;
    } else {
        result.WRITE3res_u.resok = {{}, count, call.stable, {boots}};
    }
}

void serve(COMMIT3args& call, COMMIT3res& result) {
    if (has(call.file, "amnesia")) {
        restart(call.file);
    }
    result.COMMIT3res_u.resok.verf[0] = boots;
}

template <typename Call, typename Result>
void answer(SVCXPRT* transport, bool_t (*decode)(XDR*, Call*), bool_t (*encode)(XDR*, Result*)) {
    Call call{};
    Result result{};
    if (svc_getargs(transport, as_xdrproc(decode), &call)) {
        serve(call, result);
        svc_sendreply(transport, as_xdrproc(encode), &result);
    } else {
        svcerr_decode(transport);
    }
    svc_freeargs(transport, as_xdrproc(decode), &call);
}

void dispatch(svc_req* request, SVCXPRT* transport) {
    if (request->rq_prog == MOUNT_PROGRAM && request->rq_proc == MOUNTPROC3_MNT) {
        return answer(transport, xdr_dirpath, xdr_mountres3);
    }
    switch (request->rq_prog == NFS_PROGRAM ? request->rq_proc : NFSPROC3_NULL) {
    case NFSPROC3_FSINFO:
        return answer(transport, xdr_FSINFO3args, xdr_FSINFO3res);
    case NFSPROC3_LOOKUP:
        return answer(transport, xdr_LOOKUP3args, xdr_LOOKUP3res);
    case NFSPROC3_CREATE:
        return answer(transport, xdr_CREATE3args, xdr_CREATE3res);
    case NFSPROC3_REMOVE:
        return answer(transport, xdr_REMOVE3args, xdr_REMOVE3res);
    case NFSPROC3_READ:
        return answer(transport, xdr_READ3args, xdr_READ3res);
    case NFSPROC3_WRITE:
        return answer(transport, xdr_WRITE3args, xdr_WRITE3res);
    case NFSPROC3_COMMIT:
        return answer(transport, xdr_COMMIT3args, xdr_COMMIT3res);
    default:
        svc_sendreply(transport, as_xdrproc(xdr_void), nullptr);
    }
}

}  // namespace

int main() {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::signal(SIGPIPE, SIG_IGN);
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t length = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    SVCXPRT* nfs = svc_rdma_create("127.0.0.1:0", "provider=iwarp");
    if (nfs == nullptr || bind(fd, generic, length) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, generic, &length) != 0) {
        return 1;
    }
    svc_reg(nfs, NFS_PROGRAM, NFS_V3, dispatch, nullptr);
    svc_reg(svc_vc_create(fd, 0, 0), MOUNT_PROGRAM, MOUNT_V3, dispatch, nullptr);
    std::printf("%u %u\n", nfs->xp_port, ntohs(address.sin_port));
    std::fflush(stdout);
    svc_run();
}
