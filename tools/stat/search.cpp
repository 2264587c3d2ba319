#include "tools/stat/search.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <sstream>

#include "rpc/publish/folder.hpp"
#include "tools/figures.hpp"

namespace xprtrdma::stats {
namespace {

/// The number in this column, counted from 1, of a line of /proc/PID/status. -1 if there is none.
long status_field(long pid, std::string_view name, int column) {
    std::ifstream status("/proc/" + std::to_string(pid) + "/status");
    for (std::string line; std::getline(status, line);) {
        if (line.starts_with(name)) {
            std::istringstream numbers(line.substr(name.size()));
            long value = -1;
            while (column-- > 0) {
                numbers >> value;
            }
            return value;
        }
    }
    return -1;
}

bool descends_from(long pid, long ancestor) {
    while (pid > 0 && pid != ancestor) {
        pid = status_field(pid, "PPid:", 1);
    }
    return pid == ancestor;
}

}  // namespace

Jobs find_jobs(std::optional<int> pid) {
    publish::sweep();
    Jobs jobs;
    for (const auto& path : publish::entries_of(publish::shared_folder(), publish::file_prefix)) {
        const Descriptor file = publish::open_entry(path);
        struct stat status {};
        if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
            publish::abandoned(file)) {
            continue;
        }
        for (std::size_t i = 0; const auto figures = tools::read_figures(file, i); ++i) {
            // Root may ask for another user's process, but no user can speak for another's.
            if ((!pid || descends_from(figures->pid, *pid)) &&
                (status.st_uid == geteuid() ||
                 (pid && status.st_uid == status_field(figures->pid, "Uid:", 2)))) {
                const std::chrono::nanoseconds now =
                    std::chrono::steady_clock::now().time_since_epoch();
                jobs[Job::Id(*figures)].add(*figures, now.count());
            }
        }
    }
    const auto is_another = [&](const auto& job) { return job.first.pid != pid; };
    if (!std::ranges::all_of(jobs, is_another)) {
        std::erase_if(jobs, is_another);
    }
    return jobs;
}

}  // namespace xprtrdma::stats
