#include "tools/run/hooks/launch.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <tuple>
#include <utility>

#include "tools/complain.hpp"
#include "tools/run/preload/preload.hpp"

namespace xprtrdma::run {
namespace {

namespace fs = std::filesystem;

/// This runs as the hooks are loaded, so that no fork can find plan() half way through.
[[gnu::constructor]] void read_plan() {
    plan();
}

void* open_library() {
    // A program that links the library must share it: only one copy can own libnfs's slots.
    void* library = dlopen(XPRTRDMA_SONAME, RTLD_NOW | RTLD_NOLOAD);
    if (Dl_info self{}; library == nullptr && dladdr(reinterpret_cast<void*>(plan), &self) != 0) {
        const std::string path = self.dli_fname;
        library =
            dlopen((path.substr(0, path.rfind('/')) + "/../" XPRTRDMA_SONAME).c_str(), RTLD_NOW);
    }
    if (library == nullptr) {
        throw Error(ENOENT, "cannot attach: %s", dlerror());
    }
    return library;
}

/// An addr= that was meant for one server would send another's calls there too.
void warn_of_second_host(const std::string& host) {
    static constinit std::atomic<const std::string*> own_first_host = nullptr;
    const std::string* none = nullptr;
    if (const auto* const kept = new std::string(host);
        !own_first_host.compare_exchange_strong(none, kept)) {
        delete kept;
    }
    // Any process under the launcher may have been the first.
    const fs::path link = fs::path(plan().report_folder) / first_host_link;
    std::error_code error;
    fs::create_symlink(host, link, error);
    const std::string linked = fs::read_symlink(link, error);
    const std::string& first = error ? *own_first_host : linked;
    if (first != host) {
        warn("the calls for both " + first + " and " + host +
             " go to the one addr=; if they are two servers, use --server " + first + "=addr=...");
    }
}

}  // namespace

const Plan& plan() {
    // It is never destroyed, since a program may mount in its own exit handlers.
    static const auto* const kept = new Plan(Plan::from_text(xprtrdma_preload_plan()));
    return *kept;
}

std::size_t server_index(const std::string& host) {
    if (plan().servers.empty()) {
        throw Error(EINVAL,
                    "cannot attach: LD_PRELOAD has reached this process without the launcher's "
                    "other variables; pass on those that begin with XPRTRDMA_ too");
    }
    return plan().server_for(host);
}

void note_use(const std::string& host) {
    const std::size_t index = server_index(host);
    // Any of these may fail. The folder is gone once the launcher has ended, for one.
    const std::string folder = plan().report_folder + '/';
    unlink((folder + unused_file).c_str());
    unlink((folder + server_file(index)).c_str());
    std::ignore = mkdtemp((folder + contexts_folder + "/XXXXXX").data());
    if (plan().servers[index].common_address) {
        warn_of_second_host(host_key(host));
    }
}

void warn(const std::string& sentence) {
    tools::complain("xprtrdma-run", sentence);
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

}  // namespace xprtrdma::run
