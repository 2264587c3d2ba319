// The functions of libnfs and libtirpc whose place the preloaded library takes. Each passes the
// call on to the hook of the same name.

#include <dlfcn.h>
#include <rpc/rpc.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>
#include <initializer_list>

#include "tools/run/preload/preload.hpp"
#include "xprtrdma/xprtrdma.h"

// The processors on which the library can attach to libnfs. Only there is dlsym() replaced.
#if defined(__x86_64__) || defined(__aarch64__) || \
    (defined(__powerpc64__) && defined(__LITTLE_ENDIAN__))
#define XPRTRDMA_REPLACES_DLSYM
#endif

struct nfs_context;

namespace {

using Dlsym = void*(void*, const char*);

/// A sanitizer calls dlsym() before anything is initialised, so this uses nothing that it replaces.
Dlsym* next_dlsym() {
#ifdef XPRTRDMA_REPLACES_DLSYM
    static std::atomic<void*> next = nullptr;
    // Before glibc 2.34 its version was 2.17 on arm64 and ppc64le, and 2.2.5 on x86-64.
    for (const char* version : {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"}) {
        if (next == nullptr) {
            next = dlvsym(RTLD_NEXT, "dlsym", version);
        }
    }
    return reinterpret_cast<Dlsym*>(next.load());
#else
    return dlsym;
#endif
}

/// Null, after saying why, if the hooks cannot be loaded. It takes no lock, which a child process
/// might find held: loading them twice does no harm.
void* hook(const char* name) {
    static std::atomic<void*> hooks = nullptr;
    if (Dl_info self{}; hooks == nullptr && dladdr(&hooks, &self) != 0) {
        char path[PATH_MAX];
        const auto folder = static_cast<int>(std::strrchr(self.dli_fname, '/') - self.dli_fname);
        (void)std::snprintf(path, sizeof path, "%.*s/" XPRTRDMA_HOOKS, folder, self.dli_fname);
        hooks = dlopen(path, RTLD_NOW);
    }
    if (hooks == nullptr) {
        (void)std::fprintf(stderr, "xprtrdma-run: cannot attach: %s\n", dlerror());
        return nullptr;
    }
    return xprtrdma_preload_dlsym(hooks, name);
}

/// A mount that cannot be attached fails, since it would otherwise use TCP.
template <typename... Arguments>
int mount(const char* name, Arguments... arguments) {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(hook(name));
    return function != nullptr ? function(arguments...) : -ELIBACC;
}

/// libtirpc's own function, for code at `caller`, or null. RTLD_NEXT misses a libtirpc that came
/// with a module, and one in a Python wheel has a name of its own.
void* stock(const char* name, const void* caller) {
    void* found = xprtrdma_preload_dlsym(RTLD_NEXT, name);
    Dl_info module{};
    dladdr(caller, &module);
    for (const char* file : {module.dli_fname, "libtirpc.so.3"}) {
        const bool named = found == nullptr && file != nullptr && *file != 0;
        if (void* const handle = named ? dlopen(file, RTLD_LAZY | RTLD_NOLOAD) : nullptr) {
            found = xprtrdma_preload_dlsym(handle, name);
        }
    }
    return found;
}

/// The CLIENT of any other program, such as portmap's or NIS's, comes straight from libtirpc. This
/// is inlined so that the address it returns to is the caller's.
template <typename... Arguments>
[[gnu::always_inline]] inline CLIENT* create(const char* name, unsigned long program,
                                             Arguments... arguments) {
    char entry[32];
    (void)std::snprintf(entry, sizeof entry, " program %lu ", program);
    const void* const caller = __builtin_return_address(0);
    void* const function =
        std::strstr(xprtrdma_preload_plan(), entry) != nullptr ? hook(name) : stock(name, caller);
    if (function != nullptr) {
        return reinterpret_cast<CLIENT* (*)(Arguments...)>(function)(arguments...);
    }
    if (const auto last_error =
            reinterpret_cast<decltype(&__rpc_createerr)>(stock("__rpc_createerr", caller))) {
        last_error()->cf_stat = RPC_SYSTEMERROR;
        last_error()->cf_error.re_errno = ELIBACC;
    }
    return nullptr;
}

}  // namespace

void* xprtrdma_preload_dlsym(void* handle, const char* name) noexcept {
    return next_dlsym()(handle, name);
}

extern "C" {

XPRTRDMA_API int nfs_mount(nfs_context* nfs, const char* server, const char* path) {
    return mount(__func__, nfs, server, path);
}

XPRTRDMA_API int nfs_mount_async(nfs_context* nfs, const char* server, const char* path,
                                 void (*done)(int, nfs_context*, void*, void*), void* context) {
    return mount(__func__, nfs, server, path, done, context);
}

#ifdef XPRTRDMA_REPLACES_DLSYM
static void* find_our_mount(void* /*handle*/, const char* name) {
    return std::strcmp(name, "nfs_mount") == 0 ? reinterpret_cast<void*>(nfs_mount)
                                               : reinterpret_cast<void*>(nfs_mount_async);
}

/// Returns the function that is to answer a call of dlsym(). A program that asks libnfs's handle
/// for the two above, as Python's ctypes does, would otherwise get libnfs's own.
[[gnu::used]] Dlsym* xprtrdma_choose_dlsym(void* handle, const char* name) noexcept {
    Dlsym* const next = next_dlsym();
    const bool ours =
        handle != RTLD_NEXT && handle != RTLD_DEFAULT &&
        (std::strcmp(name, "nfs_mount") == 0 || std::strcmp(name, "nfs_mount_async") == 0) &&
        next(handle, "nfs_get_rpc_context") != nullptr;
    return ours ? find_our_mount : next;
}

// The C library tells what RTLD_NEXT and RTLD_DEFAULT mean from the address that it is to return
// to, so dlsym() has to end in a jump. The build asks the compiler for one.
#ifndef __powerpc64__
XPRTRDMA_API void* dlsym(void* handle, const char* name) noexcept {
    return xprtrdma_choose_dlsym(handle, name)(handle, name);
}
#else
// On ppc64le no compiler jumps through a pointer, because the target may change r2, the TOC
// pointer. A caller in another module restores r2 itself, so this is right as long as this module
// never calls dlsym(). The target expects its own address in r12.
asm(R"(
    .pushsection .text
    .p2align 4
    .globl dlsym
    .type dlsym, @function
dlsym:
    .cfi_startproc
    addis 2, 12, .TOC.-dlsym@ha
    addi 2, 2, .TOC.-dlsym@l
    .localentry dlsym, .-dlsym
    mflr 0
    std 0, 16(1)
    stdu 1, -48(1)
    .cfi_def_cfa_offset 48
    .cfi_offset lr, 16
    std 3, 32(1)
    std 4, 40(1)
    bl xprtrdma_choose_dlsym
    nop
    mr 12, 3
    mtctr 12
    ld 3, 32(1)
    ld 4, 40(1)
    addi 1, 1, 48
    .cfi_def_cfa_offset 0
    ld 0, 16(1)
    mtlr 0
    .cfi_restore lr
    bctr
    .cfi_endproc
    .size dlsym, .-dlsym
    .popsection
)");
#endif
#endif

XPRTRDMA_API CLIENT* clnt_create(const char* host, rpcprog_t program, rpcvers_t version,
                                 const char* type) {
    return create(__func__, program, host, program, version, type);
}

XPRTRDMA_API CLIENT* clnt_create_timed(const char* host, rpcprog_t program, rpcvers_t version,
                                       const char* type, const timeval* limit) {
    return create(__func__, program, host, program, version, type, limit);
}

XPRTRDMA_API CLIENT* clnt_create_vers(const char* host, rpcprog_t program, rpcvers_t* found,
                                      rpcvers_t low, rpcvers_t high, const char* type) {
    return create(__func__, program, host, program, found, low, high, type);
}

XPRTRDMA_API CLIENT* clnt_create_vers_timed(const char* host, rpcprog_t program, rpcvers_t* found,
                                            rpcvers_t low, rpcvers_t high, const char* type,
                                            const timeval* limit) {
    return create(__func__, program, host, program, found, low, high, type, limit);
}

XPRTRDMA_API CLIENT* clnt_tp_create(const char* host, rpcprog_t program, rpcvers_t version,
                                    const netconfig* network) {
    return create(__func__, program, host, program, version, network);
}

XPRTRDMA_API CLIENT* clnt_tp_create_timed(const char* host, rpcprog_t program, rpcvers_t version,
                                          const netconfig* network, const timeval* limit) {
    return create(__func__, program, host, program, version, network, limit);
}

XPRTRDMA_API CLIENT* clnt_tli_create(int socket, const netconfig* network, netbuf* server,
                                     rpcprog_t program, rpcvers_t version, u_int send_size,
                                     u_int receive_size) {
    return create(__func__, program, socket, network, server, program, version, send_size,
                  receive_size);
}

XPRTRDMA_API CLIENT* clnttcp_create(sockaddr_in* server, u_long program, u_long version,
                                    int* socket, u_int send_size, u_int receive_size) {
    return create(__func__, program, server, program, version, socket, send_size, receive_size);
}

XPRTRDMA_API CLIENT* clntudp_create(sockaddr_in* server, u_long program, u_long version,
                                    timeval retry, int* socket) {
    return create(__func__, program, server, program, version, retry, socket);
}

XPRTRDMA_API CLIENT* clntudp_bufcreate(sockaddr_in* server, u_long program, u_long version,
                                       timeval retry, int* socket, u_int send_size,
                                       u_int receive_size) {
    return create(__func__, program, server, program, version, retry, socket, send_size,
                  receive_size);
}

XPRTRDMA_API CLIENT* clnt_vc_create(int socket, const netbuf* server, rpcprog_t program,
                                    rpcvers_t version, u_int send_size, u_int receive_size) {
    return create(__func__, program, socket, server, program, version, send_size, receive_size);
}

XPRTRDMA_API CLIENT* clnt_dg_create(int socket, const netbuf* server, rpcprog_t program,
                                    rpcvers_t version, u_int send_size, u_int receive_size) {
    return create(__func__, program, socket, server, program, version, send_size, receive_size);
}
}
