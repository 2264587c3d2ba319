// xprtrdma-run: runs an unmodified libnfs or libtirpc program with its NFS calls on RDMA.

#include <sys/wait.h>

#include "rpc/options/options.hpp"
#include "rpc/publish/folder.hpp"
#include "tools/complain.hpp"
#include "tools/run/child.hpp"
#include "tools/run/command_line.hpp"
#include "tools/run/planning.hpp"
#include "tools/run/preload/preload.hpp"
#include "tools/run/report.hpp"

using namespace xprtrdma;
using namespace xprtrdma::run;
namespace fs = std::filesystem;

namespace {

// The same exit statuses as env(1) and timeout(1) use.
constexpr int launcher_failed = 125;
constexpr int not_executable = 126;
constexpr int not_found = 127;

void say(const std::string& sentence) {
    tools::complain("xprtrdma-run", sentence);
}

/// The path of one of the launcher's own files.
fs::path helper(const char* name) {
    return (fs::read_symlink("/proc/self/exe").parent_path() / XPRTRDMA_HELPERS / name)
        .lexically_normal();
}

void append_to(const char* list, const std::string& item) {
    const char* before = std::getenv(list);
    setenv(list, (before != nullptr && *before != '\0' ? before + (':' + item) : item).c_str(), 1);
}

void preload(const fs::path& library) {
    // The loader would only warn, and run the program on TCP.
    for (const fs::path& needed : {library, helper(XPRTRDMA_HOOKS)}) {
        if (access(needed.c_str(), R_OK) != 0) {
            throw Error(errno, "cannot read %s: %s; keep it where it was installed, beside bin",
                        needed.c_str(), describe(errno));
        }
    }
    // For a program that gives the sanitizer default options of its own.
    append_to("ASAN_OPTIONS", asan_option);
    if (library.native().find_first_of(":;$") != std::string::npos) {
        throw Error(EINVAL, "cannot preload %s: move it to a path without ':', ';' or '$'",
                    library.c_str());
    }
    // A space divides LD_PRELOAD, but not LD_LIBRARY_PATH.
    if (library.native().find(' ') != std::string::npos) {
        append_to("LD_LIBRARY_PATH", library.parent_path());
        append_to("LD_PRELOAD", library.filename());
    } else {
        append_to("LD_PRELOAD", library);
    }
}

void print_stats(Report& report) {
    const Report::Sums sums = report.sums();
    const auto print = [](const char* name, std::uint64_t count) {
        say(std::string(name) + '=' + std::to_string(count));
    };
    print("contexts", sums.contexts);
    for (const CounterName& counter : counter_names()) {
        print(counter.name, sums.counters.*counter.field);
    }
    print("tcp_fallbacks", sums.tcp_fallbacks);
    if (sums.incomplete) {
        say("these sums leave out a process that had no room for its figures; make room in " +
            publish::shared_folder().native() + ", or raise ulimit -f");
    }
}

/// Warns of what the program has not used. Returns false if it has attached nothing at all.
bool check_use(const Request& request, const Report& report) {
    if (report.unused(unused_file)) {
        say("nothing was attached, so any NFS traffic used TCP: " + request.command.front() +
            " reached no server through a shared libnfs or libtirpc, or it is static, set-user-ID "
            "or clears its environment; if that is expected, use --allow-unused");
        return false;
    }
    for (std::size_t i = 0; i + 1 < request.plan.servers.size(); ++i) {
        if (report.unused(server_file(i))) {
            say("--server " + request.plan.servers[i].host +
                " was not used; write the host as the program does, or use --allow-unused");
        }
    }
    return true;
}

/// Returns a wait status.
int launch(Request request) {
    if (request.stats && !publishes(request.plan)) {
        throw Error(EINVAL, "--stats reads the published figures; leave out nopublish");
    }
    preload(helper(XPRTRDMA_PRELOAD));
    Report report(request.plan, request.stats);
    request.plan.report_folder = report.folder();
    request.plan.to_environment();
    setenv(rpc::launcher_folder_variable, report.figures_folder().c_str(), 1);

    const Ending ending =
        run_child(request.command, helper(XPRTRDMA_WITNESS), [&] { report.collect(); });

    // A daemon may be yet to mount.
    const bool must_be_used = !request.allow_unused && !ending.left_descendants;
    if (const std::string trouble = report.trouble();
        !trouble.empty() && (must_be_used || request.stats)) {
        say("cannot tell what the program used: " + trouble);
    }
    if (must_be_used && !check_use(request, report)) {
        return ending.status != 0 ? ending.status : W_EXITCODE(launcher_failed, 0);
    }
    if (request.stats) {
        print_stats(report);
    }
    publish::sweep();
    return ending.status;
}

}  // namespace

int main(int argc, char** argv) {
    try {
        if (const std::optional<Request> request = parse_command_line(argc, argv)) {
            exit_like(launch(*request));
        }
        return 0;
    } catch (const CannotRun& error) {
        say(error.what());
        return error.fault().code() == ENOENT ? not_found : not_executable;
    } catch (const std::exception& error) {
        say(error.what());
        return launcher_failed;
    }
}
