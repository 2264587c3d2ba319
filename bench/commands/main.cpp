#include <rpc/rpc.h>

#include <csignal>

#include "bench/commands/commands.hpp"
#include "bench/report/report.hpp"
#include "bench/server/server.hpp"

namespace rpcbench {
namespace {

[[noreturn]] void serve(const Plan& plan) {
    const ServerTargets targets = start_server(plan.listen, plan.options);
    print_line(targets.rdma.text());
    print_line(targets.tcp.text());
    svc_run();
    throw Failure("the server has stopped");
}

void print_devices(bool json) {
    if (!json) {
        print_line(device_heading());
    }
    for (const DeviceInfo& device : list_devices()) {
        print_line(json ? json_row(device) : table_row(device));
    }
}

bool run_command(const Plan& plan) {
    switch (plan.command) {
    case Command::run:
    case Command::crossover:
        return sweep(plan);
    case Command::check:
        return check(plan);
    case Command::serve:
        serve(plan);
    case Command::devices:
        print_devices(plan.json);
        break;
    case Command::none:
        break;
    }
    return true;
}

}  // namespace
}  // namespace rpcbench

int main(int count, char** words) {
    using namespace rpcbench;
    // libtirpc writes to its sockets with plain write().
    std::signal(SIGPIPE, SIG_IGN);
    try {
        return run_command(make_plan(read_command_line(count, words))) ? 0 : 1;
    } catch (const UsageError& mistake) {
        print_note(mistake.what());
        return 2;
    } catch (const std::exception& failure) {
        print_note(failure.what());
        return 1;
    }
}
