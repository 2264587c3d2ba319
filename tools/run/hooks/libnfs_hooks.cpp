// Attaches each libnfs context as it is mounted.

#include <dlfcn.h>

#include <cerrno>
#include <map>
#include <mutex>
#include <utility>

#include "base/address.hpp"
#include "base/cancellation.hpp"
#include "base/fault.hpp"
#include "rpc/libnfs/loaded.hpp"
#include "tools/run/hooks/launch.hpp"
#include "tools/run/preload/preload.hpp"
#include "xprtrdma/libnfs.h"

using namespace xprtrdma;
using libnfs::Loaded;

namespace {

struct Mounted {
    std::mutex mutex;
    /// The host that each context was last mounted from. An entry outlives its context, until
    /// another at the same address is attached.
    std::map<nfs_context*, std::string> hosts;
};

Mounted& mounted() {
    // It is never destroyed, since a program may mount in its own exit handlers.
    static auto* const kept = new Mounted;
    return *kept;
}

[[gnu::constructor]] void install_fork_handlers() {
    mounted();
    const auto unlock = [] { mounted().mutex.unlock(); };
    early_atfork([] { mounted().mutex.lock(); }, unlock, unlock);
}

/// False if this context has been mounted from this host before. That is so when nfs_mount comes
/// here again through nfs_mount_async.
bool note_mount(nfs_context* nfs, const std::string& host, bool just_attached) {
    const std::lock_guard lock(mounted().mutex);
    if (just_attached) {
        mounted().hosts.erase(nfs);
    }
    const auto [known, added] = mounted().hosts.try_emplace(nfs, host);
    if (run::server_index(known->second) != run::server_index(host)) {
        throw Error(EISCONN,
                    "cannot mount %s with a context that has the options of %s; give both the same "
                    "options, without --server",
                    host.c_str(), known->second.c_str());
    }
    return std::exchange(known->second, host) != host || added;
}

void attach(nfs_context* nfs, const Endpoint& name) {
    const run::ServerPlan& server = run::plan().servers[run::server_index(name.host)];
    const std::string options =
        server.options + (name.port ? ",nfsport=" + std::to_string(*name.port) : "");
    const int result = XPRTRDMA_LIBRARY(xprtrdma_nfs_attach)(nfs, options.c_str());
    // A program may attach by itself, and its own options then hold.
    if (result == -EALREADY && server.mount_port != 0) {
        Loaded::get().set(nfs, "mountport", server.mount_port);
    } else if (result < 0 && result != -EALREADY) {
        throw Error(-result, "%s", XPRTRDMA_LIBRARY(xprtrdma_last_error)());
    }
    xprtrdma_preload_redirect_poll(XPRTRDMA_LIBRARY(xprtrdma_nfs_poll));
    if (note_mount(nfs, name.host, result == 0)) {
        run::note_use(name.host);
    }
}

/// A mount that cannot be attached fails, since it would otherwise use TCP.
template <typename... Arguments>
int mount(const char* function, nfs_context* nfs, const char* server, Arguments... arguments) {
    using Mount = int(nfs_context*, const char*, Arguments...);
    Mount* real = nullptr;
    void (*set_error)(nfs_context*, const char*, ...) = nullptr;
    std::string host;
    try {
        const CancelGuard no_cancel;
        set_error = Loaded::get().find<void(nfs_context*, const char*, ...)>("nfs_set_error");
        void* const libnfs = dlopen(Loaded::get().image().dlpi_name, RTLD_LAZY | RTLD_NOLOAD);
        real = reinterpret_cast<Mount*>(xprtrdma_preload_dlsym(libnfs, function));
        // libnfs 4 leaves the port of "nfs://host:port/dir" in the name, and cannot resolve that.
        const Endpoint name = Endpoint::parse(server != nullptr ? server : "");
        attach(nfs, name);
        host = name.host;
    } catch (...) {
        Fault fault;
        fault.capture();
        run::warn(fault.text());
        if (set_error != nullptr) {
            set_error(nfs, "%s", fault.text());
        }
        return -fault.code();
    }
    return real(nfs, host.c_str(), arguments...);
}

}  // namespace

extern "C" {

XPRTRDMA_API int nfs_mount(nfs_context* nfs, const char* server, const char* path) {
    return mount("nfs_mount", nfs, server, path);
}

XPRTRDMA_API int nfs_mount_async(nfs_context* nfs, const char* server, const char* path,
                                 void (*done)(int, nfs_context*, void*, void*), void* context) {
    return mount("nfs_mount_async", nfs, server, path, done, context);
}
}
