#pragma once

#include <span>
#include <string>
#include <vector>

#include "xprt/provider/providers.hpp"
#include "xprt/settings.hpp"

namespace xprtrdma::rpc {

/// As in mount, the forms with a 6 mean the same: the address decides between IPv4 and IPv6.
enum class Protocol : std::uint8_t { rdma, rdma6, tcp, tcp6 };

/// What carries the calls if the first RDMA connection cannot be made.
enum class Fallback : std::uint8_t { none, tcp };

/// The launcher sets this to the folder in which it collects its program's figures. It makes
/// `publish` the default, so that it also holds for a program that gives options of its own.
constexpr const char* launcher_folder_variable = "XPRTRDMA_RUN_FIGURES";

constexpr std::uint16_t nfs_rdma_port = 20049;
constexpr std::uint16_t nfs_tcp_port = 2049;

/// What pasted mount options say about the file system. The program decides these and the transport
/// does not, so calls that contradict them are refused.
struct Expected {
    /// As in vers=: "3", "4" or "4.1". Empty if any will do.
    std::string nfs_version;
    /// As in sec=: "sys" or "krb5i", for example. Any one of them will do.
    std::vector<std::string> securities;

    explicit operator bool() const noexcept { return !nfs_version.empty() || !securities.empty(); }
};

struct Options {
    xprt::Settings transport;
    xprt::ProviderKind provider = xprt::ProviderKind::verbs;
    xprt::ProviderSettings provider_settings;

    Protocol protocol = Protocol::rdma;
    Fallback fallback = Fallback::none;
    /// Whether opening returns before there is a connection.
    bool background = false;
    /// Whether the figures are kept where xprtrdma-stat finds them.
    bool publish = false;

    /// 0 if none was given.
    std::uint16_t port = 0;
    /// The port that a URL named, or 0. It may be the server's port for RDMA or for TCP.
    std::uint16_t url_port = 0;
    /// MOUNT's TCP port, for libnfs; 0 asks portmap.
    std::uint16_t mount_port = 0;
    Expected expected;
    std::uint32_t nconnect = 1;
    /// Dialled instead of the host, one path each.
    std::vector<std::string> addresses;
    std::vector<std::string> source_addresses;
    /// The Reply chunk of a call whose reply has no known bound; 0 means inline only.
    std::size_t max_reply = mib + 4 * kib;
    /// Whether calls to undeclared programs are resent.
    bool resend = false;
    /// How long a wait spins before it sleeps.
    Duration busy_poll{};
    /// Whether a server may read an eligible result after its XDR routine has returned.
    bool in_place = false;
    /// Whether a server may hold its replies until the end of a round.
    bool batch = false;

    [[nodiscard]] std::uint16_t rdma_port() const noexcept {
        return port != 0 ? port : nfs_rdma_port;
    }
    /// 0 if none is known. After a fallback, `port` was meant for RDMA.
    [[nodiscard]] std::uint16_t tcp_port() const noexcept {
        return asks_for_tcp() && port != 0 ? port : url_port;
    }
    [[nodiscard]] bool asks_for_tcp() const noexcept {
        return protocol == Protocol::tcp || protocol == Protocol::tcp6;
    }
};

/// Parses `text`, which may be null, then applies XPRTRDMA_OPTIONS. Throws Error.
Options parse_options(const char* text);

/// For an interface that has no TCP to offer. Throws Error if the options ask for it.
void refuse_tcp(const Options& options, const char* function);

}  // namespace xprtrdma::rpc
