#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/load/workload.hpp"
#include "bench/nfs/target.hpp"

namespace rpcbench {

enum class Command : std::uint8_t { none, run, serve, devices, check, crossover };

/// What the user asked for. An empty list means that its option was not given.
struct Plan {
    Command command = Command::run;
    std::optional<Target> target;
    std::vector<Op> ops;
    std::vector<std::uint32_t> sizes;
    std::vector<std::uint32_t> depths;
    std::vector<std::uint32_t> threads;
    std::vector<std::string> strategies;
    std::vector<Api> apis;
    std::vector<Memory> memories;
    std::optional<RunLimit> limit;
    /// The library's option string, made from the URL, -o and then --provider.
    std::string options;
    /// Where an nfs:// target's MOUNT service is.
    Endpoint mount;
    /// What the URL or vers= asks for, as "3" or "4.1"; or empty.
    std::string nfs_version;
    Endpoint listen{"127.0.0.1", {}};
    bool verify = false;
    bool stable = false;
    bool json = false;

    /// The options for one connection; an empty `strategy` leaves the choice to `options`.
    [[nodiscard]] std::string options_with(std::string_view strategy) const;
    /// The value that the library will give one of its options, which may be the default.
    [[nodiscard]] std::string option(std::string_view name) const;
    /// Whether the options or XPRTRDMA_OPTIONS name a strategy, even auto.
    [[nodiscard]] bool names_strategy() const;
    /// Throws Failure if an option forbids NFS READs or WRITEs of these sizes over RDMA.
    void require_sizes(std::uint32_t read, std::uint32_t write) const;
};

/// The command line's values as text, before they are parsed and checked.
struct Arguments {
    using Word = std::optional<std::string>;

    Command command = Command::run;
    Word target, op, size, depth, threads, strategy, api, memory;
    Word seconds, count, provider, options, mount_port, listen;
    bool verify = false;
    bool stable = false;
    bool json = false;
};

/// If it printed the help, read_command_line() returns Command::none. Both throw UsageError.
Arguments read_command_line(int count, char** words);
Plan make_plan(const Arguments& arguments);

}  // namespace rpcbench
