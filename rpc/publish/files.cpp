#include "rpc/publish/files.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <cerrno>
#include <deque>

#include "base/fork.hpp"
#include "base/text.hpp"
#include "base/timer.hpp"
#include "rpc/options/options.hpp"
#include "rpc/publish/folder.hpp"

namespace xprtrdma::publish {
namespace {

rlim_t file_size_limit() noexcept {
    rlimit limit{};
    getrlimit(RLIMIT_FSIZE, &limit);
    return limit.rlim_cur;
}

[[noreturn]] void cannot_publish(int code) {
    if (code == EFBIG) {
        throw Error(code,
                    "not publishing figures: the limit on a file's size is %s; raise it with "
                    "ulimit -f",
                    SizeText(file_size_limit()).c_str());
    }
    throw Error(code,
                "not publishing figures: cannot make a file in %s: %s; name another folder in %s, "
                "or use nopublish",
                shared_folder().c_str(), describe(code), folder_variable);
}

off_t end_of_figures(std::size_t index) noexcept {
    return offset_of_figures(index) + static_cast<off_t>(sizeof(Figures));
}

}  // namespace

/// The program may close this file's descriptor at any time, and open something else with the same
/// number. So the descriptor is used, or closed, only after a check of what it is.
///
/// Every function but write_snapshot() needs a ForkLock.
class FiguresFile : Immovable {
public:
    FiguresFile()
        : path_(shared_folder() /
                (std::string(file_prefix) + std::to_string(getpid()) + ".XXXXXX")),
          file_(mkostemp(path_.data(), O_CLOEXEC)) {
        if (!file_) {
            cannot_publish(errno);
        }
        const auto claim = [&] {
            if (fchmod(file_.get(), S_IRUSR) != 0 || fstat(file_.get(), &made_) != 0 ||
                !claim_file(file_)) {
                cannot_publish(errno);
            }
            mark_as_ours(file_.get());
            // A second name lets the launcher read the file after this process has ended in any
            // way.
            if (const char* const folder = secure_getenv(rpc::launcher_folder_variable)) {
                std::error_code ignored;
                std::filesystem::create_hard_link(path_, folder / name(), ignored);
            }
        };
        undo_if_unwound(claim, [&] { unlink(path_.c_str()); });
    }

    ~FiguresFile() { close(); }

    /// Whether figures in it would be seen as this process's.
    [[nodiscard]] bool usable() const noexcept {
        return !fork_guard_.inherited() && length() >= 0 && has_name();
    }

    /// Writes a last snapshot, and removes the file's name from the shared folder. Leases go on
    /// writing to the file, because the launcher may have another link to it.
    void retire() noexcept {
        if (fork_guard_.inherited()) {
            return close();
        }
        for (std::size_t i = 0; i < slots_.size(); ++i) {
            if (slots_[i].taken) {
                write_snapshot(i, slots_[i].figures);
            }
        }
        if (has_name()) {
            unlink(path_.c_str());
        }
    }

    /// Returns the index of the figures. Throws Error.
    std::size_t take(const std::string& server, Carrier carrier) {
        const auto idle = std::ranges::find_if(slots_, [&](const Slot& slot) {
            return !slot.taken && slot.figures.carrier == carrier && slot.server == server;
        });
        const auto index = static_cast<std::size_t>(idle - slots_.begin());
        if (index == slots_.size()) {
            append(server, carrier);
        }
        slots_[index].taken = true;
        ++slots_[index].figures.opens;
        return index;
    }

    Figures& figures(std::size_t index) noexcept { return slots_[index].figures; }
    void give_back(std::size_t index) noexcept { slots_[index].taken = false; }
    [[nodiscard]] bool empty() const noexcept { return slots_.empty(); }

    /// Returns 0 or an errno.
    int write_snapshot(std::size_t index, const Figures& figures) noexcept {
        const CancelGuard no_cancel;
        const off_t expected = whole_length_;
        const off_t found = fork_guard_.inherited() ? -1 : length();
        if (found < 0) {
            return EBADF;
        }
        if (found < expected) {
            restore(found);
        }
        return write(index, figures);
    }

private:
    /// Aligned so that the threads of two transports share no cache line.
    struct alignas(64) Slot {
        Figures figures;
        std::string server;
        bool taken = false;
    };

    [[nodiscard]] std::filesystem::path name() const {
        return std::filesystem::path(path_).filename();
    }
    /// -1 if the descriptor is no longer this file. The inode does not tell by itself, since a new
    /// file may be given that of a removed one.
    [[nodiscard]] off_t length() const noexcept {
        struct stat status {};
        return is_ours(file_.get()) && fstat(file_.get(), &status) == 0 && same_file(status, made_)
                   ? status.st_size
                   : -1;
    }
    [[nodiscard]] bool has_name() const noexcept {
        struct stat status {};
        return lstat(path_.c_str(), &status) == 0 && same_file(status, made_);
    }

    void close() noexcept {
        if (length() >= 0) {
            file_.reset();
        } else {
            file_.release();
        }
    }

    /// Returns 0 or an errno.
    int write(std::size_t index, const Figures& figures) noexcept {
        // To write past this limit raises SIGXFSZ, even if the file is that long already.
        if (file_size_limit() < static_cast<rlim_t>(end_of_figures(index))) {
            return EFBIG;
        }
        const ssize_t written =
            pwrite(file_.get(), &figures, sizeof figures, offset_of_figures(index));
        return written == sizeof figures ? 0 : written < 0 ? errno : ENOSPC;
    }

    /// Writes again what was cut off, since a reader stops at the first gap. Other threads may be
    /// counting in those figures, so one field can be a call ahead of another.
    void restore(off_t length) noexcept {
        const ForkLock lock;
        for (std::size_t i = 0; i < slots_.size(); ++i) {
            if (end_of_figures(i) > length && write(i, slots_[i].figures) != 0) {
                return;
            }
        }
    }

    void append(const std::string& server, Carrier carrier) {
        const std::size_t index = slots_.size();
        Slot& slot = slots_.emplace_back();
        const auto fill = [&] {
            slot.server = server;
            Figures& figures = slot.figures;
            figures.magic = Figures::our_magic;
            figures.version = Figures::our_version;
            figures.pid = getpid();
            set_text(figures.name, name().c_str());
            set_text(figures.command, program_invocation_short_name);
            set_text(figures.server, server.c_str());
            figures.created =
                std::chrono::nanoseconds(Time::clock::now().time_since_epoch()).count();
            figures.carrier = carrier;
            if (const int code = write_snapshot(index, figures)) {
                cannot_publish(code);
            }
        };
        undo_if_unwound(fill, [&] { slots_.pop_back(); });
        whole_length_ = end_of_figures(index);
    }

    ForkGuard fork_guard_;
    std::string path_;
    /// It holds the owner's lock.
    Descriptor file_;
    struct stat made_ {};
    std::deque<Slot> slots_;
    /// A file that is shorter than this has been cut.
    std::atomic<off_t> whole_length_ = 0;
};

namespace {

/// Under a ForkLock. A plain pointer has no destructor, which could run before the function below.
std::shared_ptr<FiguresFile>* process_file = nullptr;

[[gnu::destructor]] void close_process_file() noexcept {
    const ForkLock lock;
    if (process_file != nullptr) {
        (*process_file)->retire();
        delete std::exchange(process_file, nullptr);
    }
}

}  // namespace

std::unique_ptr<Lease> Lease::take(const std::string& server, Carrier carrier,
                                   const Log& log) noexcept {
    const ForkLock lock;
    Fault fault;
    try {
        if (process_file == nullptr || !(*process_file)->usable()) {
            close_process_file();
            // A later sweep would open and close this process's own file, and so end its lock.
            sweep();
            process_file = new std::shared_ptr<FiguresFile>(std::make_shared<FiguresFile>());
        }
        return std::make_unique<Lease>(*process_file, server, carrier);
    } catch (const std::exception&) {
        fault.capture();
    }
    // An empty file has no mark, so no sweep would remove it.
    if (process_file != nullptr && (*process_file)->empty()) {
        close_process_file();
    }
    // Standard error may be a file that is at the limit too, where a warning would raise SIGXFSZ.
    log.say(fault.code() == EFBIG ? Level::info : Level::warning, "%s", fault.text());
    return nullptr;
}

Lease::Lease(std::shared_ptr<FiguresFile> file, const std::string& server, Carrier carrier)
    : file_(std::move(file)),
      index_(file_->take(server, carrier)),
      figures_(file_->figures(index_)) {}

Lease::~Lease() {
    write_snapshot();
    const ForkLock lock;
    file_->give_back(index_);
}

void Lease::write_snapshot() const noexcept {
    file_->write_snapshot(index_, figures_);
}

}  // namespace xprtrdma::publish
