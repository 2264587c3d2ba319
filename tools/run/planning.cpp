#include "tools/run/planning.hpp"

#include <netdb.h>

#include <cerrno>
#include <map>

#include "base/address.hpp"
#include "base/fault.hpp"
#include "base/text.hpp"
#include "rpc/options/options.hpp"

namespace xprtrdma::run {
namespace {

constexpr std::uint32_t portmap_program = 100000;
constexpr std::uint32_t mount_program = 100005;

/// The program's processes print the notes on these options, so the launcher need not.
rpc::Options parse_quietly(const std::string& options) {
    return rpc::parse_options((options + ",log=off").c_str());
}

std::pair<std::string_view, std::string_view> split_at_equals(std::string_view word) {
    const std::size_t equals = word.find('=');
    return {trimmed(word.substr(0, equals)), equals == word.npos ? "" : word.substr(equals + 1)};
}

/// The host of "filer", "filer:" or "nfs://filer/export".
std::string parse_host(std::string_view text) {
    if (const std::size_t scheme = text.find("://"); scheme != text.npos) {
        text.remove_prefix(scheme + 3);
    }
    text = text.substr(0, text.find('/'));
    if (Endpoint::parse(text).port) {
        throw Error(EINVAL, "--server takes a host without a port, not '%s'; use HOST=port=N",
                    shortened(text).c_str());
    }
    return host_key(text);
}

std::uint32_t parse_program(std::string_view word) {
    const std::string text = lower_case(word);
    const bool hex = text.starts_with("0x");
    const char* const end = text.data() + text.size();
    std::uint32_t number = 0;
    const auto parsed = std::from_chars(text.data() + (hex ? 2 : 0), end, number, hex ? 16 : 10);
    if (parsed.ec != std::errc() || parsed.ptr != end) {
        const rpcent* const named = getrpcbyname(text.c_str());
        if (named == nullptr) {
            throw Error(EINVAL, "--program takes a number, or a name from /etc/rpc, not '%s'",
                        shortened(word).c_str());
        }
        number = static_cast<std::uint32_t>(named->r_number);
    }
    if (number == portmap_program || number == mount_program) {
        throw Error(EINVAL, "portmap and MOUNT always stay on TCP; leave out --program %s",
                    text.c_str());
    }
    return number;
}

/// An item that overrides any addresses before it, in either of their two forms.
std::string overriding(const char* name, const std::vector<std::string>& addresses) {
    std::string item;
    for (const std::string& address : addresses) {
        item += (item.empty() ? std::string(",") + name + '=' : "~") + address;
    }
    return item;
}

ServerPlan plan_server(const std::string& host, const std::string& common, const std::string& own) {
    const rpc::Options alone = parse_quietly(own);
    // A port that was given for one protocol is not the other's.
    const bool other_protocol =
        parse_quietly(common).asks_for_tcp() != parse_quietly(common + own).asks_for_tcp();
    const std::string options = common + (other_protocol ? ",port=0" : "") + own +
                                overriding("remoteports", alone.addresses) +
                                overriding("localports", alone.source_addresses);
    const rpc::Options all = parse_quietly(options);
    return {host, options, all.mount_port,
            alone.addresses.empty() && !all.addresses.empty() && !all.asks_for_tcp()};
}

}  // namespace

Plan make_plan(const std::string& common, const std::vector<std::string>& servers,
               const std::vector<std::string>& programs) {
    std::map<std::string, std::string> options_by_host;
    for (const std::string& word : servers) {
        const auto [name, options] = split_at_equals(word);
        if (name.empty() || trimmed(options).empty()) {
            throw Error(EINVAL, "--server takes HOST=OPTIONS, as in filer=proto=tcp, not '%s'",
                        shortened(word).c_str());
        }
        options_by_host[parse_host(name)].append(",").append(options);
    }
    std::map<std::uint32_t, std::string> options_by_program{{nfs_program, ""}};
    for (const std::string& word : programs) {
        const auto [name, options] = split_at_equals(word);
        options_by_program[parse_program(name)].append(",").append(options);
    }

    Plan plan;
    for (const auto& [host, options] : options_by_host) {
        plan.servers.push_back(plan_server(host, common, options));
    }
    plan.servers.push_back(plan_server("", common, ""));
    for (const auto& [number, options] : options_by_program) {
        parse_quietly(options);
        plan.programs.push_back({number, options});
    }
    return plan;
}

bool publishes(const Plan& plan) {
    return std::ranges::all_of(plan.servers, [&](const ServerPlan& server) {
        return std::ranges::all_of(plan.programs, [&](const ProgramPlan& program) {
            return parse_quietly("publish," + server.options + program.options).publish;
        });
    });
}

}  // namespace xprtrdma::run
