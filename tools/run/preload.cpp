// What xprtrdma-run preloads: it attaches each context as it is mounted. It links neither libnfs
// nor libxprtrdma, so a process that mounts nothing loads neither.

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <string>

#include "base/cancellation.hpp"
#include "base/descriptor.hpp"
#include "base/fault.hpp"
#include "rpc/libnfs/loaded.hpp"
#include "tools/run/protocol.hpp"
#include "xprtrdma/libnfs.h"

using namespace xprtrdma;
using libnfs::Loaded;

namespace {

std::string variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

/// Read before the program can change its environment, and never destroyed, since a program may
/// destroy a context in its own exit handlers.
struct State {
    std::string options = variable(run::options_variable);
    std::string mount_port = variable(run::mount_port_variable);
    std::string report = variable(run::report_variable);
    std::mutex mutex;
    /// This process's contexts whose counters are yet to be reported.
    std::set<nfs_context*> contexts;
};

State& state() {
    static auto* const kept = new State;
    return *kept;
}

void* open_library() {
    // A program that links the library must share it: only one copy can own libnfs's slots.
    void* library = dlopen(XPRTRDMA_SONAME, RTLD_NOW | RTLD_NOLOAD);
    if (Dl_info self{}; library == nullptr && dladdr(reinterpret_cast<void*>(state), &self) != 0) {
        const std::string path = self.dli_fname;
        library =
            dlopen((path.substr(0, path.rfind('/')) + "/../" XPRTRDMA_SONAME).c_str(), RTLD_NOW);
    }
    if (library == nullptr) {
        throw Error(ENOENT, "cannot attach: %s", dlerror());
    }
    return library;
}

void* library_function(const char* name) {
    // It takes no lock, which a child process might find held. Opening it twice does no harm.
    static constinit std::atomic<void*> library = nullptr;
    if (library == nullptr) {
        library = open_library();
    }
    void* const function = dlsym(library, name);
    if (function == nullptr) {
        throw Error(ENOENT, "cannot attach: %s", dlerror());
    }
    return function;
}

#define LIBRARY(name) reinterpret_cast<decltype(&(name))>(library_function(#name))

/// One write, so that the lines of different processes do not mix.
void report(const std::string& lines) {
    const Descriptor file(
        open(state().report.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW));
    if (file) {
        std::ignore = write(file.get(), lines.data(), lines.size());
    }
}

void report_counters(nfs_context* nfs) noexcept try {
    const CancelGuard no_cancel;
    xprtrdma_transport* const transport = LIBRARY(xprtrdma_nfs_transport)(nfs);
    if (transport == nullptr) {
        return;
    }
    std::string lines;
    for (std::size_t i = 0; const char* name = LIBRARY(xprtrdma_counter_name)(i); ++i) {
        std::uint64_t count = 0;
        LIBRARY(xprtrdma_get_counter)(transport, XPRTRDMA_ALL, name, &count);
        lines += std::string(name) + ' ' + std::to_string(count) + '\n';
    }
    report(lines);
} catch (const std::exception& error) {
    (void)std::fprintf(stderr, "xprtrdma-run: cannot report counters: %s\n", error.what());
}

void attach(nfs_context* nfs) {
    const int result = LIBRARY(xprtrdma_nfs_attach)(nfs, state().options.c_str());
    // nfs_mount comes here again through nfs_mount_async, and a program may attach by itself.
    if (result < 0 && result != -EALREADY) {
        throw Error(-result, "%s", LIBRARY(xprtrdma_last_error)());
    }
    if (!state().mount_port.empty()) {
        Loaded::get().set_port(nfs, "mountport", std::stoi(state().mount_port));
    }
    const std::lock_guard lock(state().mutex);
    if (state().contexts.insert(nfs).second) {
        report(std::string(run::attached_name) + " 1\n");
    }
}

/// A mount that cannot be attached fails, since it would otherwise use TCP.
template <typename... Arguments>
int mount(const char* name, nfs_context* nfs, Arguments... arguments) {
    int (*real)(nfs_context*, Arguments...) = nullptr;
    void (*set_error)(nfs_context*, const char*, ...) = nullptr;
    try {
        const CancelGuard no_cancel;
        set_error = Loaded::get().find<void(nfs_context*, const char*, ...)>("nfs_set_error");
        real = Loaded::get().need<int(nfs_context*, Arguments...)>(name);
        attach(nfs);
    } catch (...) {
        Fault fault;
        fault.capture();
        (void)std::fprintf(stderr, "xprtrdma-run: %s\n", fault.text());
        if (set_error != nullptr) {
            set_error(nfs, "%s", fault.text());
        }
        return -fault.code();
    }
    return real(nfs, arguments...);
}

[[gnu::constructor]] void on_load() {
    state();
    pthread_atfork([] { state().mutex.lock(); }, [] { state().mutex.unlock(); },
                   [] {
                       state().contexts.clear();
                       state().mutex.unlock();
                   });
}

[[gnu::destructor]] void on_unload() {
    const std::lock_guard lock(state().mutex);
    for (nfs_context* nfs : std::exchange(state().contexts, {})) {
        report_counters(nfs);
    }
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

XPRTRDMA_API void nfs_destroy_context(nfs_context* nfs) {
    // Reporting takes the library's locks, and fork() takes those before this one.
    std::unique_lock lock(state().mutex);
    const bool unreported = state().contexts.erase(nfs) > 0;
    lock.unlock();
    if (unreported) {
        report_counters(nfs);
    }
    void (*real)(nfs_context*) = nullptr;
    try {
        real = Loaded::get().need<void(nfs_context*)>("nfs_destroy_context");
    } catch (const Error&) {
        return;  // It is not known whose context this is, and its mount has said so.
    }
    real(nfs);
}
}
