#include "bench/commands/plan.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "bench/load/measure.hpp"
#include "bench/support/text.hpp"
#include "rpc/options/table.hpp"

namespace rpcbench {
namespace {

constexpr std::array<std::string_view, 5> strategies{"auto", "frwr", "fmr", "prereg", "bounce"};
constexpr std::array<std::string_view, 2> providers{"verbs", "iwarp"};

[[noreturn]] void reject(std::string_view flag, std::string_view text, std::string_view takes) {
    throw UsageError("bad {} '{}': it takes {}", flag, text, takes);
}

std::size_t word_index(std::string_view flag, std::string_view text,
                       std::span<const std::string_view> words) {
    const auto found = std::find(words.begin(), words.end(), lower_case(trimmed(text)));
    if (found == words.end()) {
        std::string list;
        for (const std::string_view& word : words) {
            list.append(list.empty() ? "" : &word == &words.back() ? " or " : ", ").append(word);
        }
        reject(flag, text, list);
    }
    return static_cast<std::size_t>(found - words.begin());
}

template <typename Enum>
Enum parse_enum(std::string_view flag, std::string_view text) {
    return static_cast<Enum>(word_index(flag, text, names<Enum>));
}

std::string parse_strategy(std::string_view flag, std::string_view text) {
    return std::string(strategies.at(word_index(flag, text, strategies)));
}

bool whole_within(double number, double least, double most) {
    return number >= least && number <= most && number == std::floor(number);
}

template <typename Number, Number most>
Number parse_count(std::string_view flag, std::string_view text) {
    const double number = parse_quantity(text).value_or(0);
    if (!whole_within(number, 1, most)) {
        reject(flag, text, fmt::format("a whole number from 1 to {}", most));
    }
    return static_cast<Number>(number);
}

std::uint32_t parse_size(std::string_view flag, std::string_view text) {
    const std::uint64_t bytes = xprtrdma::parse_size(text).value_or(UINT64_MAX);
    // Sizes that are merely too large are refused later, with the server's own limit.
    if (bytes > UINT32_MAX) {
        reject(flag, text, "a number of bytes up to 4m, such as 512, 4k or 1m");
    }
    return static_cast<std::uint32_t>(bytes);
}

Clock::duration parse_seconds(std::string_view text) {
    const double seconds = parse_quantity(text, {{"s", 1}, {"ms", 1e-3}}).value_or(0);
    if (!(seconds >= 1e-3 && seconds <= 1e7)) {
        reject("--seconds", text, "a number from 0.001 to 10000000");
    }
    return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

template <typename Item>
std::vector<Item> parse_list(std::string_view flag, const Arguments::Word& text,
                             Item (*parse)(std::string_view, std::string_view)) {
    std::vector<Item> items;
    if (text) {
        for (const std::string_view item : xprtrdma::list_items(*text, ',')) {
            items.push_back(parse(flag, item));
        }
        if (items.empty()) {
            reject(flag, *text, "at least one value");
        }
    }
    return items;
}

void refuse_contradictions(const Plan& plan, const Arguments& arguments) {
    const auto is = [&](Scheme scheme) { return plan.target && plan.target->scheme == scheme; };
    if (arguments.mount_port && !is(Scheme::nfs)) {
        throw UsageError("--mount-port is only for nfs:// targets; leave it out");
    }
    if (arguments.listen && plan.target) {
        throw UsageError("--listen is for a server that rpcbench starts; leave out the target");
    }
    if (is(Scheme::tcp) && (std::ranges::count(plan.apis, Api::async) != 0 ||
                            std::ranges::count(plan.memories, Memory::registered) != 0)) {
        throw UsageError(
            "tcp:// is stock libtirpc, with no async interface or registered memory; leave out "
            "--api and --memory");
    }
}

/// The library prints its notes on the options when it gets them, so this need not.
xprtrdma::rpc::Options read_options(const std::string& options) {
    return xprtrdma::rpc::parse_options((options + ",log=off").c_str());
}

/// Takes what the options say about an nfs:// target, as the launcher would.
void plan_mount(Plan& plan, const Target& target, const Arguments& arguments) {
    const xprtrdma::rpc::Options options = read_options(plan.options);
    plan.mount.host = options.mount_address.empty() ? target.server.host
                                                    : parse_endpoint(options.mount_address).host;
    const std::uint16_t port = arguments.mount_port ? parse_count<std::uint16_t, 65535>(
                                                          "--mount-port", *arguments.mount_port)
                               : options.mount_port != 0 ? options.mount_port
                                                         : target.mount_port.value_or(0);
    plan.mount.port = port != 0 ? std::optional(port) : std::nullopt;
    plan.nfs_version = options.expected.nfs_version;
    if (plan.nfs_version.starts_with('4') && plan.command != Command::check) {
        throw UsageError(
            "only check can use NFSv{}: rpcbench measures NFSv3; leave out the version",
            plan.nfs_version);
    }
}

}  // namespace

std::string Plan::options_with(std::string_view strategy) const {
    return strategy.empty() ? options : fmt::format("{},strategy={}", options, strategy);
}

std::string Plan::option(std::string_view name) const {
    using xprtrdma::rpc::Option;
    const auto table = xprtrdma::rpc::option_table();
    return std::ranges::find(table, name, &Option::name)->value(read_options(options));
}

bool Plan::names_strategy() const {
    const auto with_default = [&](const std::string& name) {
        return read_options("strategy=" + name + ',' + options).transport.memory.strategy;
    };
    return with_default("frwr") == with_default("fmr");
}

void Plan::require_sizes(std::uint32_t read, std::uint32_t write) const {
    const xprtrdma::rpc::Options given = read_options(options);
    const std::size_t most = given.transport.memory.longest_loan();
    const auto limits = given.nfs_limits(most);
    require_option(std::max(read, write), "maxpayload", static_cast<std::uint32_t>(most));
    require_option(read, "rsize", limits.read);
    require_option(write, "wsize", limits.write);
}

Plan make_plan(const Arguments& arguments) {
    Plan plan;
    plan.command = arguments.command;
    plan.verify = arguments.verify;
    plan.stable = arguments.stable;
    plan.json = arguments.json;
    if (arguments.target) {
        plan.target = Target::parse(*arguments.target);
    }
    plan.ops = parse_list("--op", arguments.op, parse_enum<Op>);
    plan.sizes = parse_list("--size", arguments.size, parse_size);
    plan.depths = parse_list("--depth", arguments.depth, parse_count<std::uint32_t, 4096>);
    plan.threads = parse_list("--threads", arguments.threads, parse_count<std::uint32_t, 256>);
    plan.strategies = parse_list("--strategy", arguments.strategy, parse_strategy);
    plan.apis = parse_list("--api", arguments.api, parse_enum<Api>);
    plan.memories = parse_list("--memory", arguments.memory, parse_enum<Memory>);
    if (arguments.seconds && arguments.count) {
        throw UsageError("--seconds and --count both end a run; give one of them");
    }
    if (arguments.seconds) {
        plan.limit = RunLimit{.time = parse_seconds(*arguments.seconds)};
    } else if (arguments.count) {
        plan.limit = RunLimit{
            .count = parse_count<std::uint64_t, 1'000'000'000'000>("--count", *arguments.count)};
    }
    plan.options = (plan.target ? plan.target->options : "") + arguments.options.value_or("");
    if (arguments.provider) {
        plan.options.append(",provider=")
            .append(providers.at(word_index("--provider", *arguments.provider, providers)));
    }
    if (plan.target && plan.target->scheme == Scheme::nfs) {
        plan_mount(plan, *plan.target, arguments);
    }
    if (arguments.listen) {
        plan.listen = parse_endpoint(*arguments.listen);
    }
    refuse_contradictions(plan, arguments);
    return plan;
}

}  // namespace rpcbench
