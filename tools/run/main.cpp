// xprtrdma-run: runs an unmodified libnfs program with its NFS calls on RDMA.

#include <sys/wait.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>

#include "base/counters.hpp"
#include "base/descriptor.hpp"
#include "base/immovable.hpp"
#include "rpc/options/options.hpp"
#include "tools/run/child.hpp"
#include "tools/run/protocol.hpp"

using namespace xprtrdma;
using namespace xprtrdma::run;
namespace fs = std::filesystem;

namespace {

// As env and timeout have them.
constexpr int launcher_failed = 125;
constexpr int not_executable = 126;
constexpr int not_found = 127;

struct Request {
    std::string options;
    int mount_port = 0;
    bool stats = false;
    std::vector<std::string> command;
};

/// The file that the program's processes report to.
class Report : Immovable {
public:
    Report() : path_(fs::absolute(fs::temp_directory_path() / "xprtrdma-run.XXXXXX")) {
        if (!Descriptor(mkstemp(path_.data()))) {
            throw Error(errno, "cannot make %s: %s; set TMPDIR", path_.c_str(), describe(errno));
        }
    }
    ~Report() { unlink(path_.c_str()); }

    [[nodiscard]] const char* path() const { return path_.c_str(); }

    [[nodiscard]] std::map<std::string, std::uint64_t> sums() const {
        std::map<std::string, std::uint64_t> sums;
        std::ifstream lines(path_);
        std::string name;
        for (std::uint64_t count = 0; lines >> name >> count;) {
            sums[name] += count;
        }
        return sums;
    }

private:
    std::string path_;
};

/// Prints one line, whatever the user's words in `sentence` hold.
void complain(std::string sentence) {
    // An escape is six characters long.
    sentence.resize(6 * sentence.size() + 1);
    escape_controls(sentence);
    std::cerr << "xprtrdma-run: " << sentence.c_str() << '\n';
}

void append_to(const char* list, const std::string& item) {
    const char* before = std::getenv(list);
    setenv(list, (before != nullptr && *before != '\0' ? before + (':' + item) : item).c_str(), 1);
}

void preload() {
    const fs::path library =
        (fs::read_symlink("/proc/self/exe").parent_path() / XPRTRDMA_PRELOAD).lexically_normal();
    // The loader would only warn, and run the program on TCP.
    if (access(library.c_str(), R_OK) != 0) {
        throw Error(errno, "cannot read %s: %s; keep it where it was installed, beside bin",
                    library.c_str(), describe(errno));
    }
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

/// Returns a wait status.
int launch(const Request& request) {
    rpc::parse_options(request.options.c_str());
    preload();
    const Report report;
    setenv(options_variable, request.options.c_str(), 1);
    setenv(mount_port_variable,
           request.mount_port != 0 ? std::to_string(request.mount_port).c_str() : "", 1);
    setenv(report_variable, report.path(), 1);

    const int status = run_child(request.command);

    auto sums = report.sums();
    if (sums[attached_name] == 0) {
        complain("nothing was attached, so any NFS traffic used TCP: " + request.command.front() +
                 " mounted nothing through a shared libnfs, or it is static, set-user-ID or "
                 "clears its environment");
        return status != 0 ? status : W_EXITCODE(launcher_failed, 0);
    }
    if (request.stats) {
        std::cerr << "xprtrdma-run: " << attached_name << '=' << sums[attached_name] << '\n';
        for (const CounterName& counter : counter_names()) {
            std::cerr << "xprtrdma-run: " << counter.name << '=' << sums[counter.name] << '\n';
        }
    }
    return status;
}

/// Nothing if it has answered by itself, as for --help.
std::optional<Request> parse(int argc, char** argv) {
    CLI::App app("Runs an unmodified libnfs program with its NFS calls on RDMA.", "xprtrdma-run");
    app.footer("Example: xprtrdma-run -o nconnect=4 -- nfs-cp nfs://server/export/file copy");
    app.set_version_flag("--version", XPRTRDMA_VERSION);
    Request request;
    std::string strategy;
    std::string provider;
    std::vector<std::string> options;
    app.add_option("--strategy", strategy, "auto (the default), frwr, fmr or prereg");
    app.add_option("--provider", provider, "verbs (the default) or iwarp");
    app.add_option("-o,--options", options,
                   "As in xprtrdma(7); addr=HOST[:PORT] gives the server's RDMA address")
        ->allow_extra_args(false);
    app.add_option("--mount-port", request.mount_port,
                   "MOUNT's TCP port, instead of asking portmap")
        ->check(CLI::Range(1, 65535));
    app.add_flag("--stats", request.stats, "Print the counters on standard error at the end");
    // CLI11 would read the program's words as lists, if they were in brackets.
    app.prefix_command();
    char** const end = argv + argc;
    char** const dashes = std::find(argv + 1, end, std::string_view("--"));
    try {
        app.parse(static_cast<int>(dashes - argv), argv);
    } catch (const CLI::Success& answer) {
        app.exit(answer);
        return {};
    }
    request.command = app.remaining();
    if (!request.command.empty() && request.command.front().starts_with('-')) {
        throw Error(EINVAL, "unknown option %s; see --help", request.command.front().c_str());
    }
    request.command.insert(request.command.end(),
                           request.command.empty() && dashes != end ? dashes + 1 : dashes, end);
    if (request.command.empty()) {
        throw Error(EINVAL, "no program to run; use xprtrdma-run [OPTIONS] -- PROGRAM ARGS...");
    }

    // libnfs turns most failures into a bare errno, so their causes are printed.
    request.options = "log=error";
    for (const std::string& more : options) {
        request.options += ',' + more;
    }
    request.options += app.count("--strategy") > 0 ? ",strategy=" + strategy : "";
    request.options += app.count("--provider") > 0 ? ",provider=" + provider : "";
    return request;
}

}  // namespace

int main(int argc, char** argv) {
    try {
        const std::optional<Request> request = parse(argc, argv);
        if (request) {
            exit_like(launch(*request));
        }
        return 0;
    } catch (const CannotRun& error) {
        complain(error.what());
        return error.fault().code() == ENOENT ? not_found : not_executable;
    } catch (const std::exception& error) {
        complain(error.what());
        return launcher_failed;
    }
}
