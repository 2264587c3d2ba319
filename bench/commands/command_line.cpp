// The only file that includes CLI11, which is slow to compile.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "bench/commands/plan.hpp"
#include "bench/support/text.hpp"

namespace rpcbench {
namespace {

constexpr const char* targets_help = R"(Targets:
  nfs://host[:port]/dir       An NFSv3 server; the port is the RDMA one
  rdma://host[:port]          rpcbench serve
  tcp://host:port             rpcbench serve, by stock libtirpc over TCP
  none                        A server of its own, on provider iwarp unless told otherwise

A LIST is joined by commas, and each combination is one row:
  rpcbench nfs://filer/scratch --op read,write --size 4k,1m --strategy frwr,fmr)";

CLI::Option* add(CLI::App& app, const char* name, const char* type, Arguments::Word& word,
                 const char* help) {
    const auto keep = [&word](const CLI::results_t& values) {
        word = fmt::format("{}", fmt::join(values, ","));
        return true;
    };
    return app.add_option(name, keep, help)->type_name(type);
}

/// Repeating the option adds to the list.
void add_list(CLI::App& app, const char* name, Arguments::Word& word, const char* help) {
    add(app, name, "LIST", word, help)->take_all();
}

void add_library_options(CLI::App& app, Arguments& arguments) {
    add(app, "--provider", "NAME", arguments.provider, "verbs (an RDMA device) or iwarp (none)");
    add_list(app, "-o,--options", arguments.options, "The library's options; see xprtrdma(7)");
}

void add_client_options(CLI::App& app, Arguments& arguments) {
    add(app, "target", "", arguments.target, "The server");
    add_list(app, "--size", arguments.size, "Bytes in each READ or WRITE, such as 4k or 1m");
    add_list(app, "--strategy", arguments.strategy, "auto, frwr, fmr, prereg or bounce");
    add_library_options(app, arguments);
    add(app, "--mount-port", "N", arguments.mount_port, "MOUNT's TCP port; else rpcbind is asked");
}

void add_row_options(CLI::App& app, Arguments& arguments) {
    add(app, "--seconds", "S", arguments.seconds, "How long each row runs");
    add(app, "--count", "N", arguments.count, "Or how many operations it makes");
    app.add_flag("--json", arguments.json, "Print one JSON object for each row");
}

}  // namespace

Arguments read_command_line(int count, char** words) {
    Arguments arguments;
    CLI::App app("Measures NFS and ONC RPC over RDMA.", "rpcbench");
    app.set_version_flag("--version", "rpcbench " XPRTRDMA_VERSION);
    add_list(app, "--op", arguments.op, "null, read, write or getattr");
    add_list(app, "--depth", arguments.depth, "Calls in flight");
    add_list(app, "--threads", arguments.threads, "Clones, or CLIENTs, each with that depth");
    add_client_options(app, arguments);
    add_list(app, "--api", arguments.api, "async, or tirpc: a thread for each call in flight");
    add_list(app, "--memory", arguments.memory, "registered or plain");
    add_row_options(app, arguments);
    add(app, "--listen", "ADDRESS", arguments.listen, "With no target: where its server listens");
    app.add_flag("--verify", arguments.verify, "Check every byte, and read back every WRITE");
    app.add_flag("--stable", arguments.stable, "Make WRITEs FILE_SYNC, and not UNSTABLE");

    CLI::App* serve = app.add_subcommand("serve", "Serve rdma:// and tcp:// targets");
    add(*serve, "--listen", "ADDRESS:PORT", arguments.listen,
        "For RDMA; 127.0.0.1:20049 if absent");
    add_library_options(*serve, arguments);

    CLI::App* devices = app.add_subcommand("devices", "List the devices and their strategies");
    devices->add_flag("--json", arguments.json, "Print one JSON object for each device");

    CLI::App* check = app.add_subcommand("check", "Find what keeps nfs://host/dir from working");
    add_client_options(*check, arguments);

    CLI::App* crossover =
        app.add_subcommand("crossover", "Find the size up to which a device should copy payloads");
    add_client_options(*crossover, arguments);
    add_row_options(*crossover, arguments);

    app.require_subcommand(0, 1);
    app.footer(targets_help);
    try {
        app.parse(count, words);
        arguments.command = *serve       ? Command::serve
                            : *devices   ? Command::devices
                            : *check     ? Command::check
                            : *crossover ? Command::crossover
                                         : Command::run;
    } catch (const CLI::Success& help) {
        app.exit(help);
        arguments = {};
        arguments.command = Command::none;
    } catch (const CLI::ParseError& error) {
        throw UsageError("{}; see rpcbench --help", error.what());
    }
    return arguments;
}

}  // namespace rpcbench
