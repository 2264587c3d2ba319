#include "tools/run/plan.hpp"

#include <arpa/inet.h>

#include <array>
#include <cstdlib>
#include <iomanip>
#include <sstream>

#include "base/address.hpp"
#include "base/text.hpp"
#include "tools/run/preload/preload.hpp"

namespace xprtrdma::run {

void Plan::to_environment() const {
    std::ostringstream text;
    text << "report " << std::quoted(report_folder);
    for (const ServerPlan& server : servers) {
        text << " server " << std::quoted(server.host) << ' ' << std::quoted(server.options) << ' '
             << server.mount_port << ' ' << server.common_address;
    }
    // The preloaded library looks for these words too.
    for (const ProgramPlan& program : programs) {
        text << " program " << program.number << ' ' << std::quoted(program.options);
    }
    setenv(plan_variable, text.str().c_str(), 1);
}

Plan Plan::from_text(const char* value) {
    std::istringstream text(value);
    Plan plan;
    for (std::string kind; text >> kind;) {
        if (kind == "report") {
            text >> std::quoted(plan.report_folder);
        } else if (kind == "server") {
            ServerPlan& server = plan.servers.emplace_back();
            text >> std::quoted(server.host) >> std::quoted(server.options) >> server.mount_port >>
                server.common_address;
        } else if (kind == "program") {
            ProgramPlan& program = plan.programs.emplace_back();
            text >> program.number >> std::quoted(program.options);
        } else {
            return {};
        }
        if (!text) {
            return {};
        }
    }
    return plan;
}

std::size_t Plan::server_for(std::string_view host) const {
    const auto found =
        std::ranges::find(servers.begin(), servers.end() - 1, host_key(host), &ServerPlan::host);
    return static_cast<std::size_t>(found - servers.begin());
}

const ProgramPlan* Plan::find_program(std::uint32_t number) const {
    const auto found = std::ranges::find(programs, number, &ProgramPlan::number);
    return found != programs.end() ? &*found : nullptr;
}

std::string host_key(std::string_view host) {
    std::string key = lower_case(Endpoint::parse(host).host);
    if (key.ends_with('.')) {
        key.pop_back();
    }
    if (in6_addr address{}; inet_pton(AF_INET6, key.c_str(), &address) == 1) {
        std::array<char, INET6_ADDRSTRLEN> text{};
        return inet_ntop(AF_INET6, &address, text.data(), text.size());
    }
    return key;
}

std::string server_file(std::size_t index) {
    return "server-" + std::to_string(index);
}

}  // namespace xprtrdma::run
