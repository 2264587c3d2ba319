#pragma once

#include <span>
#include <string>
#include <vector>

#include "rpc/binding/nfs/limits.hpp"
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

/// The most connections of one transport, as in Linux's client.
constexpr std::uint32_t most_connections = 16;

/// What a message may hold beside the largest payload.
constexpr std::size_t header_allowance = 4 * kib;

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
    xprt::Settings transport{.memory{.payload_may_grow = true}};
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
    /// Where libnfs is to find portmap and MOUNT, if not at the host.
    std::string mount_address;
    Expected expected;
    /// Whether calls that would change the export are refused.
    bool read_only = false;
    /// Whether libnfs's WRITEs are made stable.
    bool sync = true;
    /// False if a mount option limits caching, which libnfs can obey only by caching nothing.
    bool may_cache = true;
    /// The most bytes in one READ, and in one WRITE; 0 leaves that to maxpayload.
    std::size_t read_size = 0;
    std::size_t write_size = 0;
    std::uint32_t nconnect = 1;
    /// Dialled instead of the host, one path each.
    std::vector<std::string> addresses;
    /// Whether each of the host's addresses gets a path, as remoteports=dns asks.
    bool spread = false;
    /// Addresses, or names of interfaces.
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

    [[nodiscard]] nfs::Limits nfs_limits() const noexcept {
        return nfs_limits(transport.memory.max_payload);
    }
    /// For payloads of up to `most` bytes.
    [[nodiscard]] nfs::Limits nfs_limits(std::size_t most) const noexcept {
        const auto within = [&](std::size_t size) {
            return static_cast<std::uint32_t>(size != 0 ? std::clamp(size, kib, most) : most);
        };
        return {within(read_size), within(write_size),
                static_cast<std::uint32_t>(most + header_allowance)};
    }
    /// How long `soft` gives a call.
    [[nodiscard]] Duration soft_limit() const noexcept {
        return transport.timeo * (transport.retrans + 1);
    }
    /// A URL that names NFS's usual port means the usual one for RDMA.
    [[nodiscard]] std::uint16_t rdma_port() const noexcept {
        const std::uint16_t named = port != 0 ? port : url_port != nfs_tcp_port ? url_port : 0;
        return named != 0 ? named : nfs_rdma_port;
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
