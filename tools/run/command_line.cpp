#include "tools/run/command_line.hpp"

#include <CLI/CLI.hpp>

#include "base/fault.hpp"
#include "tools/run/planning.hpp"

namespace xprtrdma::run {

std::optional<Request> parse_command_line(int argc, char** argv) {
    CLI::App app("Runs an unmodified libnfs or libtirpc program with its NFS calls on RDMA.",
                 "xprtrdma-run");
    app.footer("Example: xprtrdma-run -o fallback=tcp -- nfs-cp nfs://server/export/file copy");
    app.set_version_flag("--version", XPRTRDMA_VERSION);
    Request request;
    std::string strategy;
    std::string provider;
    int mount_port = 0;
    std::vector<std::string> options;
    std::vector<std::string> servers;
    std::vector<std::string> programs;
    app.add_option("--strategy", strategy, "auto (the default), frwr, fmr, prereg or bounce");
    app.add_option("--provider", provider, "verbs (the default) or iwarp");
    app.add_option("-o,--options", options, "As in xprtrdma(7), or a line of mount options")
        ->type_name("OPTIONS")
        ->allow_extra_args(false);
    app.add_option("--server", servers, "More options for one server, such as proto=tcp or addr=")
        ->type_name("HOST=OPTIONS")
        ->allow_extra_args(false);
    app.add_option("--program", programs, "Another RPC program whose CLIENTs are to use RDMA")
        ->type_name("NUMBER[=OPTIONS]")
        ->allow_extra_args(false);
    app.add_option("--mount-port", mount_port, "MOUNT's TCP port, instead of asking portmap")
        ->check(CLI::Range(1, 65535));
    app.add_flag("--stats", request.stats, "Print the counters on standard error at the end");
    app.add_flag("--allow-unused", request.allow_unused,
                 "Accept a program that makes no NFS call, or none to some --server");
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

    // libnfs turns most failures into a bare errno, so their causes are printed. So are "server not
    // responding" and "server OK".
    std::string common = "log=warning";
    for (const std::string& more : options) {
        common += ',' + more;
    }
    common += app.count("--strategy") > 0 ? ",strategy=" + strategy : "";
    common += app.count("--provider") > 0 ? ",provider=" + provider : "";
    common += mount_port != 0 ? ",mountport=" + std::to_string(mount_port) : "";
    request.plan = make_plan(common, servers, programs);
    return request;
}

}  // namespace xprtrdma::run
