// one_file_nfs HOST FILE: an NFSv3 server whose root holds FILE, under the name "file".
// It serves NFS on RDMA and MOUNT on TCP, and prints the two ports.

#include <arpa/inet.h>
#include <fcntl.h>
#include <nfs3.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xprtrdma/tirpc.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <string>

extern "C" void nfs_program_3(svc_req* request, SVCXPRT* transport);
extern "C" void mount_program_3(svc_req* request, SVCXPRT* transport);

namespace {

constexpr u_int max_transfer = 1 << 20;
// Results point into these, so there is nothing to free.
char root_handle[] = "root";
char leaf_handle[] = "file";
char data[max_transfer];
int flavor = AUTH_SYS;

int file = -1;

fattr3 attributes(const nfs_fh3& handle) {
    const bool root = std::string_view(handle.data.data_val, handle.data.data_len) == root_handle;
    struct stat status {};
    fstat(file, &status);
    fattr3 result{};
    result.type = root ? NF3DIR : NF3REG;
    result.mode = root ? 0755 : 0644;
    result.nlink = 1;
    result.size = static_cast<size3>(status.st_size);
    result.fileid = root ? 1 : 2;
    return result;
}

}  // namespace

#define PROCEDURE(name, NAME) \
    bool_t nfsproc3_##name##_3_svc([[maybe_unused]] NAME##3args * args, NAME##3res * out, svc_req*)
#define UNSUPPORTED(name, NAME)       \
    PROCEDURE(name, NAME) {           \
        *out = {NFS3ERR_NOTSUPP, {}}; \
        return TRUE;                  \
    }

PROCEDURE(getattr, GETATTR) {
    *out = {};
    out->GETATTR3res_u.resok.obj_attributes = attributes(args->object);
    return TRUE;
}

PROCEDURE(lookup, LOOKUP) {
    *out = {};
    if (std::strcmp(args->what.name, "file") == 0) {
        out->LOOKUP3res_u.resok.object.data = {4, leaf_handle};
    } else {
        out->status = NFS3ERR_NOENT;
    }
    return TRUE;
}

PROCEDURE(access, ACCESS) {
    *out = {};
    out->ACCESS3res_u.resok.access = args->access;
    return TRUE;
}

PROCEDURE(read, READ) {
    *out = {};
    const ssize_t count =
        pread(file, data, std::min(args->count, max_transfer), static_cast<off_t>(args->offset));
    if (count < 0) {
        out->status = NFS3ERR_IO;
        return TRUE;
    }
    READ3resok& result = out->READ3res_u.resok;
    result.count = static_cast<count3>(count);
    result.eof = args->offset + result.count >= attributes(args->file).size;
    result.data = {result.count, data};
    return TRUE;
}

PROCEDURE(write, WRITE) {
    *out = {};
    if (args->data.data_len != args->count ||
        pwrite(file, args->data.data_val, args->count, static_cast<off_t>(args->offset)) !=
            args->count) {
        out->status = NFS3ERR_IO;
        return TRUE;
    }
    out->WRITE3res_u.resok.count = args->count;
    out->WRITE3res_u.resok.committed = FILE_SYNC;
    return TRUE;
}

PROCEDURE(fsinfo, FSINFO) {
    *out = {};
    FSINFO3resok& result = out->FSINFO3res_u.resok;
    result.rtmax = result.rtpref = result.wtmax = result.wtpref = max_transfer;
    result.maxfilesize = 1 << 30;
    return TRUE;
}

PROCEDURE(pathconf, PATHCONF) {
    *out = {};
    out->PATHCONF3res_u.resok.name_max = 255;
    return TRUE;
}

UNSUPPORTED(setattr, SETATTR)
UNSUPPORTED(readlink, READLINK)
UNSUPPORTED(create, CREATE)
UNSUPPORTED(mkdir, MKDIR)
UNSUPPORTED(symlink, SYMLINK)
UNSUPPORTED(mknod, MKNOD)
UNSUPPORTED(remove, REMOVE)
UNSUPPORTED(rmdir, RMDIR)
UNSUPPORTED(rename, RENAME)
UNSUPPORTED(link, LINK)
UNSUPPORTED(readdir, READDIR)
UNSUPPORTED(readdirplus, READDIRPLUS)
UNSUPPORTED(fsstat, FSSTAT)
UNSUPPORTED(commit, COMMIT)

bool_t mountproc3_mnt_3_svc(dirpath* /*path*/, mountres3* out, svc_req* /*request*/) {
    *out = {MNT3_OK, {{{4, root_handle}, {1, &flavor}}}};
    return TRUE;
}

// These have nothing to say: their results are void, or an empty list.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define EMPTY(name, Arguments, Results, ...)                                   \
    bool_t name##_3_svc(Arguments*, [[maybe_unused]] Results* out, svc_req*) { \
        __VA_ARGS__;                                                           \
        return TRUE;                                                           \
    }
EMPTY(nfsproc3_null, void, void, )
EMPTY(mountproc3_null, void, void, )
EMPTY(mountproc3_umnt, dirpath, void, )
EMPTY(mountproc3_umntall, void, void, )
EMPTY(mountproc3_dump, void, mountlist, *out = nullptr)
EMPTY(mountproc3_export, void, exports, *out = nullptr)
// NOLINTEND(bugprone-macro-parentheses)

int nfs_program_3_freeresult(SVCXPRT* /*transport*/, xdrproc_t /*release*/, caddr_t /*result*/) {
    return TRUE;
}

int mount_program_3_freeresult(SVCXPRT* /*transport*/, xdrproc_t /*release*/, caddr_t /*result*/) {
    return TRUE;
}

int main(int count, char** arguments) {
    sockaddr_in host{};
    host.sin_family = AF_INET;
    if (count != 3 || inet_pton(AF_INET, arguments[1], &host.sin_addr) != 1) {
        (void)std::fputs("usage: one_file_nfs IPV4-ADDRESS FILE\n", stderr);
        return 2;
    }
    auto* address = reinterpret_cast<sockaddr*>(&host);
    socklen_t size = sizeof host;
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    file = open(arguments[2], O_RDWR);
    if (file < 0 || bind(listener, address, size) != 0 || listen(listener, 8) != 0 ||
        getsockname(listener, address, &size) != 0) {
        std::perror("one_file_nfs");
        return 1;
    }
    SVCXPRT* rdma = svc_rdma_create((std::string(arguments[1]) + ":0").c_str(), "log=warning");
    if (rdma == nullptr) {
        (void)std::fprintf(stderr, "one_file_nfs: %s\n", xprtrdma_last_error());
        return 1;
    }
    svc_reg(rdma, NFS_PROGRAM, NFS_V3, nfs_program_3, nullptr);
    svc_reg(svc_vc_create(listener, 0, 0), MOUNT_PROGRAM, MOUNT_V3, mount_program_3, nullptr);
    std::printf("%u %u\n", rdma->xp_port, ntohs(host.sin_port));
    (void)std::fflush(stdout);
    svc_run();
    return 1;
}
