#include "tools/stat/search.hpp"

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

bool is_wanted(const Search& search, uid_t owner, int pid) {
    if (search.pid && !descends_from(pid, *search.pid)) {
        return false;
    }
    // Root may ask for another user's process, but no user can speak for another's.
    return owner == geteuid() ||
           (search.pid ? owner == status_field(pid, "Uid:", 2) : search.all_users);
}

}  // namespace

Found find_jobs(const Search& search) {
    publish::sweep();
    Found found;
    std::map<uid_t, std::size_t> counts;
    for (const auto& path : publish::entries_of(publish::shared_folder(), publish::file_prefix)) {
        const Descriptor file = publish::open_entry(path);
        struct stat status {};
        if (fstat(file.get(), &status) != 0 || publish::abandoned(file)) {
            continue;
        }
        for (std::size_t i = 0; const auto figures = tools::read_figures(file, i); ++i) {
            if (!is_wanted(search, status.st_uid, figures->pid)) {
                break;
            }
            if (status.st_uid != geteuid() && ++counts[status.st_uid] > max_figures_of_a_user) {
                found.cut_short.insert(status.st_uid);
                break;
            }
            const std::chrono::nanoseconds now =
                std::chrono::steady_clock::now().time_since_epoch();
            found.jobs[Job::Id(*figures, status)].add(*figures, now.count());
        }
    }
    const auto is_another = [&](const auto& job) { return job.first.pid != search.pid; };
    if (!std::ranges::all_of(found.jobs, is_another)) {
        std::erase_if(found.jobs, is_another);
    }
    return found;
}

}  // namespace xprtrdma::stats
