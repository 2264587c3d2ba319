#pragma once

// What the launcher tells its hooks. It travels in the environment, which survives
// fork, exec and closed descriptors, and so reaches every process under the launcher.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace xprtrdma::run {

constexpr std::uint32_t nfs_program = 100003;

struct ServerPlan {
    /// As host_key() gives it. Empty for the servers that no --server names.
    std::string host;
    /// All of its options, the common ones included.
    std::string options;
    /// For a context that the program attaches by itself, with options of its own.
    std::uint16_t mount_port = 0;
    /// Whether it is dialled at an addr= that was given for every server.
    bool common_address = false;
};

/// An RPC program whose libtirpc CLIENTs go on RDMA.
struct ProgramPlan {
    std::uint32_t number = 0;
    /// They follow the server's.
    std::string options;
};

struct Plan {
    /// The last one has no host, and stands for all others.
    std::vector<ServerPlan> servers;
    std::vector<ProgramPlan> programs;
    /// See tools/run/report.hpp.
    std::string report_folder;

    /// Has no servers if the variable's value is empty or damaged.
    static Plan from_text(const char* value);
    void to_environment() const;

    /// An index into `servers`, which must not be empty.
    [[nodiscard]] std::size_t server_for(std::string_view host) const;
    /// Null if the program stays on the transport that was asked for.
    [[nodiscard]] const ProgramPlan* find_program(std::uint32_t number) const;
};

/// One spelling for a host's name or address. Nothing is looked up.
std::string host_key(std::string_view host);

// The entries of the report folder. A process removes an empty file to say what it has used. That
// needs no free space, and a folder that has been cleaned says nothing false of the program.
/// It has attached a context, or made a CLIENT.
constexpr const char* unused_file = "unused";
/// It has used this entry of Plan::servers.
std::string server_file(std::size_t index);
/// There only with --stats. A process makes an empty folder in it for each context or CLIENT.
constexpr const char* contexts_folder = "contexts";
/// A symbolic link to the first host that was dialled at the common addr=.
constexpr const char* first_host_link = "first-host";

}  // namespace xprtrdma::run
