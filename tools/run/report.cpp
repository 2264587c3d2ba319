#include "tools/run/report.hpp"

#include <fcntl.h>

#include <cerrno>

#include "base/fault.hpp"
#include "rpc/publish/folder.hpp"
#include "tools/figures.hpp"

namespace xprtrdma::run {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_make(const fs::path& path, int code) {
    throw Error(code, "cannot make %s: %s; name a folder that this user may write to in %s",
                path.c_str(), describe(code), publish::folder_variable);
}

fs::path make_folder(const fs::path& prefix, fs::perms permissions) {
    std::string path = prefix.native() + "XXXXXX";
    if (mkdtemp(path.data()) == nullptr) {
        cannot_make(path, errno);
    }
    fs::permissions(path, permissions);
    return path;
}

void make_shared_file(const fs::path& path) {
    if (!Descriptor(creat(path.c_str(), 0))) {
        cannot_make(path, errno);
    }
    fs::permissions(path, fs::perms{0666});
}

void add(const Descriptor& file, Report::Sums& sums) {
    for (std::size_t i = 0; const auto figures = tools::read_figures(file, i); ++i) {
        sums.counters += tools::counters_of(*figures);
        sums.tcp_fallbacks +=
            figures->carrier == publish::Carrier::tcp_by_fallback ? figures->opens : 0;
    }
}

}  // namespace

Report::Report(const Plan& plan, bool keep_figures) {
    // Some sandboxes have no /dev/shm, but all have a temporary folder.
    if (std::getenv(publish::folder_variable) == nullptr &&
        access(publish::shared_folder().c_str(), W_OK) != 0) {
        setenv(publish::folder_variable, fs::absolute(fs::temp_directory_path()).c_str(), 1);
    }
    publish::sweep();
    outer_folder_ =
        make_folder(publish::shared_folder() / publish::launcher_prefix, fs::perms{0711});
    lock_ = publish::claim_folder(outer_folder_);
    if (!lock_) {
        cannot_make(outer_folder_, errno);
    }
    folder_ = make_folder(outer_folder_ / "", fs::perms::all);
    make_shared_file(folder_ / contexts_file);
    for (std::size_t i = 0; i < plan.servers.size(); ++i) {
        make_shared_file(folder_ / server_file(i));
    }
    if (keep_figures) {
        fs::create_directory(figures_folder());
        fs::permissions(figures_folder(), fs::perms::all);
    }
}

Report::~Report() {
    publish::remove_entry(outer_folder_, lock_);
}

std::uint64_t Report::count(const std::string& file) const {
    std::error_code error;
    const std::uintmax_t size = fs::file_size(folder_ / file, error);
    return error ? 0 : size;
}

void Report::collect() {
    for (const fs::path& path : publish::entries_of(figures_folder(), publish::file_prefix)) {
        const Descriptor file = publish::open_entry(path);
        if (publish::abandoned(file) && unlink(path.c_str()) == 0) {
            add(file, collected_);
            // A process that was killed has left its own name for the file, too.
            publish::remove_entry(publish::shared_folder() / path.filename(), file);
        }
    }
}

Report::Sums Report::sums() {
    collect();
    Sums sums = collected_;
    for (const fs::path& path : publish::entries_of(figures_folder(), publish::file_prefix)) {
        add(publish::open_entry(path), sums);
    }
    return sums;
}

}  // namespace xprtrdma::run
