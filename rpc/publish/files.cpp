#include "rpc/publish/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>

#include "base/fork.hpp"
#include "base/text.hpp"
#include "base/timer.hpp"
#include "rpc/options/options.hpp"
#include "rpc/publish/folder.hpp"

namespace xprtrdma::publish {
namespace {

struct File {
    std::filesystem::path path;
    std::string server;
    Carrier carrier;
    Figures* figures;
    bool taken = false;
};

struct ProcessFiles {
    ForkGuard fork_guard;
    std::vector<File> all;
};

/// Under a ForkLock. It is never freed, since threads may use it while the process exits.
ProcessFiles* process_files = nullptr;

[[noreturn]] void cannot_publish(int code) {
    throw Error(code,
                "not publishing figures: cannot make a file in %s: %s; name another folder in %s, "
                "or use nopublish",
                shared_folder().c_str(), describe(code), folder_variable);
}

/// Makes a file with the owner's lock on it, and sets `path` to its name.
Descriptor make_claimed_file(std::string& path) {
    path = shared_folder() / (std::string(file_prefix) + std::to_string(getpid()) + ".XXXXXX");
    Descriptor file(mkostemp(path.data(), O_CLOEXEC));
    if (!file) {
        cannot_publish(errno);
    }
    if (!claim_file(file)) {
        unlink(path.c_str());
        cannot_publish(ENOLCK);
    }
    return file;
}

/// Touching a page that the file lacks would kill the process. So its space is reserved now, and
/// it is made read-only, so that it is not truncated by mistake.
Figures* map_figures(const Descriptor& file, const std::string& path) {
    int code = posix_fallocate(file.get(), 0, sizeof(Figures));
    if (code == 0) {
        fchmod(file.get(), S_IRUSR);
        void* const memory =
            mmap(nullptr, sizeof(Figures), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
        if (memory != MAP_FAILED) {
            return new (memory) Figures;
        }
        code = errno;
    }
    unlink(path.c_str());
    cannot_publish(code);
}

File make_file(const std::string& server, Carrier carrier) {
    std::string name;
    Descriptor file = make_claimed_file(name);
    Figures& figures = *map_figures(file, name);
    file.release();  // Closing it would end the lock.
    const std::filesystem::path path = name;
    figures.version = Figures::our_version;
    figures.pid = getpid();
    set_text(figures.name, path.filename().c_str());
    set_text(figures.command, program_invocation_short_name);
    set_text(figures.server, server.c_str());
    figures.created = std::chrono::nanoseconds(Time::clock::now().time_since_epoch()).count();
    figures.carrier = carrier;
    std::atomic_thread_fence(std::memory_order_release);
    figures.magic = Figures::our_magic;
    // A second name lets the launcher read the file after this process has ended, in whatever way.
    if (const char* const folder = secure_getenv(rpc::launcher_folder_variable)) {
        std::error_code ignored;
        std::filesystem::create_hard_link(path, folder / path.filename(), ignored);
    }
    return {path, server, carrier, &figures};
}

[[gnu::destructor]] void remove_files() noexcept {
    const ForkLock lock;
    if (process_files != nullptr && !process_files->fork_guard.inherited()) {
        for (const File& file : process_files->all) {
            unlink(file.path.c_str());
        }
    }
}

}  // namespace

Figures* take_figures(const std::string& server, Carrier carrier, const Log& log) noexcept try {
    const ForkLock lock;
    if (process_files == nullptr) {
        process_files = new ProcessFiles;
    }
    std::vector<File>& files = process_files->all;
    process_files->fork_guard.renew_if_inherited([&] { files.clear(); });
    // A later sweep would open and close this process's own files, and so end its locks.
    if (files.empty()) {
        sweep();
    }
    const auto idle = std::ranges::find_if(files, [&](const File& file) {
        return !file.taken && file.carrier == carrier && file.server == server;
    });
    File& file = idle != files.end() ? *idle : files.emplace_back(make_file(server, carrier));
    file.taken = true;
    ++file.figures->opens;
    return file.figures;
} catch (const std::exception& error) {
    log.say(Level::warning, "%s", error.what());
    return nullptr;
}

void give_back(Figures& figures) noexcept {
    const ForkLock lock;
    const auto file = std::ranges::find(process_files->all, &figures, &File::figures);
    if (file != process_files->all.end()) {
        file->taken = false;
    }
}

}  // namespace xprtrdma::publish
