#include "tools/run/report.hpp"

#include <fcntl.h>

#include <cerrno>

#include "base/fault.hpp"
#include "rpc/publish/folder.hpp"
#include "tools/figures.hpp"

namespace xprtrdma::run {
namespace {

namespace fs = std::filesystem;

void check(bool made) {
    if (!made) {
        throw Error(
            errno,
            "cannot make a folder in %s: %s; name a folder that this user may write to in %s",
            publish::shared_folder().c_str(), describe(errno), publish::folder_variable);
    }
}

fs::path make_random_folder(const fs::path& prefix, mode_t mode) {
    std::string path = prefix.native() + "XXXXXX";
    check(mkdtemp(path.data()) != nullptr && chmod(path.c_str(), mode) == 0);
    return path;
}

void make_shared_folder(const fs::path& path) {
    check(mkdir(path.c_str(), 0) == 0 && chmod(path.c_str(), 0777) == 0);
}

void make_empty_file(const fs::path& path) {
    check(static_cast<bool>(Descriptor(creat(path.c_str(), S_IRUSR))));
}

void add(const Descriptor& file, Report::Sums& sums) {
    std::size_t count = 0;
    for (; const auto figures = tools::read_figures(file, count); ++count) {
        sums.counters += tools::counters_of(*figures);
        sums.tcp_fallbacks +=
            figures->carrier == publish::Carrier::tcp_by_fallback ? figures->opens : 0;
    }
    sums.incomplete = sums.incomplete || count == 0;
}

}  // namespace

Report::Report(const Plan& plan, bool keep_figures) {
    const char* const named = std::getenv(publish::folder_variable);
    const bool is_named = named != nullptr && *named != '\0';
    // Some sandboxes have no /dev/shm, but nearly all have a temporary folder.
    if (!is_named && access(publish::shared_folder().c_str(), W_OK) != 0) {
        std::error_code ignored;
        const fs::path temporary = fs::absolute(fs::temp_directory_path(ignored), ignored);
        setenv(publish::folder_variable, temporary.c_str(), 1);
    }
    publish::sweep();
    try {
        make(plan, keep_figures);
    } catch (const Error& error) {
        fault_ = error.fault();
        if (is_named && outer_folder_.empty() && fault_.code() != ENOSPC &&
            fault_.code() != EDQUOT) {
            throw;
        }
        // No file can exist under /dev/null, so every use of the report fails harmlessly.
        folder_ = "/dev/null";
    }
}

void Report::make(const Plan& plan, bool keep_figures) {
    outer_folder_ = make_random_folder(publish::shared_folder() / publish::launcher_prefix, 0711);
    lock_ = publish::open_entry(outer_folder_);
    check(publish::claim_folder(outer_folder_, lock_));
    folder_ = make_random_folder(outer_folder_ / "", 0777);
    make_empty_file(folder_ / unused_file);
    for (std::size_t i = 0; i < plan.servers.size(); ++i) {
        make_empty_file(folder_ / server_file(i));
    }
    if (keep_figures) {
        make_shared_folder(folder_ / contexts_folder);
        make_shared_folder(figures_folder());
    }
}

Report::~Report() {
    publish::remove_entry(outer_folder_, lock_);
}

std::string Report::trouble() const {
    if (fault_ || access(folder_.c_str(), F_OK) == 0) {
        return fault_.text();
    }
    return outer_folder_.native() +
           " was removed meanwhile; name a folder that is not cleaned in " +
           publish::folder_variable;
}

bool Report::unused(const std::string& file) const {
    return access((folder_ / file).c_str(), F_OK) == 0;
}

void Report::collect() {
    for (const fs::path& path : publish::entries_of(folder_ / contexts_folder, "")) {
        collected_.contexts += rmdir(path.c_str()) == 0 ? 1U : 0U;
    }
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
