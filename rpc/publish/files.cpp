#include "rpc/publish/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cerrno>

#include "base/fork.hpp"
#include "base/text.hpp"
#include "base/timer.hpp"
#include "rpc/options/options.hpp"
#include "rpc/publish/folder.hpp"

namespace xprtrdma::publish {
namespace {

[[noreturn]] void cannot_publish(int code) {
    throw Error(code,
                "not publishing figures: cannot make a file in %s: %s; name another folder in %s, "
                "or use nopublish",
                shared_folder().c_str(), describe(code), folder_variable);
}

/// The program may close this file's descriptor at any time, and open something else with the same
/// number. So the descriptor is used, or closed, only after a check of what it is.
class FiguresFile : Immovable {
public:
    FiguresFile()
        : path_(shared_folder() /
                (std::string(file_prefix) + std::to_string(getpid()) + ".XXXXXX")),
          file_(mkostemp(path_.data(), O_CLOEXEC)) {
        if (!file_) {
            cannot_publish(errno);
        }
        // It is read-only so that it is not shortened by mistake, which would kill the process.
        if (fchmod(file_.get(), S_IRUSR) != 0 || fstat(file_.get(), &made_) != 0 ||
            !claim_file(file_)) {
            const int code = errno;
            unlink(path_.c_str());
            cannot_publish(code);
        }
        // A second name lets the launcher read the file after this process has ended in any way.
        if (const char* const folder = secure_getenv(rpc::launcher_folder_variable)) {
            std::error_code ignored;
            std::filesystem::create_hard_link(path_, folder / name(), ignored);
        }
    }

    /// Figures that are still taken stay mapped until they are given back.
    ~FiguresFile() {
        for (const Slot& slot : slots_) {
            if (!slot.taken) {
                munmap(slot.figures, sizeof(Figures));
            }
        }
        if (!fork_guard_.inherited() && has_name()) {
            unlink(path_.c_str());
        }
        if (!is_open()) {
            file_.release();
        }
    }

    /// Whether figures in it would be seen as this process's.
    [[nodiscard]] bool usable() const noexcept {
        return !fork_guard_.inherited() && is_open() && has_name();
    }

    Figures& take(const std::string& server, Carrier carrier) {
        const auto idle = std::ranges::find_if(slots_, [&](const Slot& slot) {
            return !slot.taken && slot.carrier == carrier && slot.server == server;
        });
        Slot& slot = idle != slots_.end()
                         ? *idle
                         : slots_.emplace_back(Slot{server, carrier, append(server, carrier)});
        slot.taken = true;
        ++slot.figures->opens;
        return *slot.figures;
    }

    /// False if they are not in this file.
    bool give_back(const Figures& figures) noexcept {
        const auto slot = std::ranges::find(slots_, &figures, &Slot::figures);
        return slot != slots_.end() && std::exchange(slot->taken, false);
    }

    [[nodiscard]] bool empty() const noexcept { return slots_.empty(); }

private:
    struct Slot {
        std::string server;
        Carrier carrier;
        Figures* figures;
        bool taken = false;
    };

    [[nodiscard]] std::filesystem::path name() const {
        return std::filesystem::path(path_).filename();
    }
    [[nodiscard]] bool is_open() const noexcept {
        struct stat status {};
        return fstat(file_.get(), &status) == 0 && same_file(status, made_);
    }
    [[nodiscard]] bool has_name() const noexcept {
        struct stat status {};
        return lstat(path_.c_str(), &status) == 0 && same_file(status, made_);
    }

    Figures* append(const std::string& server, Carrier carrier) {
        const off_t offset = offset_of_figures(slots_.size());
        // To go past this limit would raise SIGXFSZ.
        if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
                            limit.rlim_cur < static_cast<rlim_t>(offset) + sizeof(Figures)) {
            throw Error(EFBIG,
                        "not publishing figures: the limit on a file's size is %s; raise it with "
                        "ulimit -f",
                        SizeText(limit.rlim_cur).c_str());
        }
        // To touch a page for which the file system has no room would raise SIGBUS.
        if (const int code = posix_fallocate(file_.get(), offset, sizeof(Figures))) {
            cannot_publish(code);
        }
        void* const memory =
            mmap(nullptr, sizeof(Figures), PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), offset);
        if (memory == MAP_FAILED) {
            cannot_publish(errno);
        }
        Figures& figures = *new (memory) Figures;
        figures.version = Figures::our_version;
        figures.pid = getpid();
        set_text(figures.name, name().c_str());
        set_text(figures.command, program_invocation_short_name);
        set_text(figures.server, server.c_str());
        figures.created = std::chrono::nanoseconds(Time::clock::now().time_since_epoch()).count();
        figures.carrier = carrier;
        std::atomic_thread_fence(std::memory_order_release);
        figures.magic = Figures::our_magic;
        return &figures;
    }

    ForkGuard fork_guard_;
    std::string path_;
    /// It holds the owner's lock.
    Descriptor file_;
    struct stat made_ {};
    std::vector<Slot> slots_;
};

/// Under a ForkLock.
FiguresFile* process_file = nullptr;

[[gnu::destructor]] void close_process_file() noexcept {
    const ForkLock lock;
    delete std::exchange(process_file, nullptr);
}

}  // namespace

Figures* take_figures(const std::string& server, Carrier carrier, const Log& log) noexcept {
    const ForkLock lock;
    Fault fault;
    try {
        if (process_file == nullptr || !process_file->usable()) {
            close_process_file();
            // A later sweep would open and close this process's own file, and so end its lock.
            sweep();
            process_file = new FiguresFile;
        }
        return &process_file->take(server, carrier);
    } catch (const std::exception&) {
        fault.capture();
    }
    // An empty file has no mark, so no sweep would remove it.
    if (process_file != nullptr && process_file->empty()) {
        close_process_file();
    }
    // Standard error may be a file that is at the limit too, where a warning would raise SIGXFSZ.
    log.say(fault.code() == EFBIG ? Level::info : Level::warning, "%s", fault.text());
    return nullptr;
}

void give_back(Figures& figures) noexcept {
    const ForkLock lock;
    if (process_file == nullptr || !process_file->give_back(figures)) {
        munmap(&figures, sizeof figures);
    }
}

}  // namespace xprtrdma::publish
