#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace rpcbench {

constexpr std::uint16_t nfs_rdma_port = 20049;

struct Endpoint {
    std::string host;
    std::optional<std::uint16_t> port;

    /// "host", "host:port" or "[IPv6]:port". Throws UsageError.
    static Endpoint parse(std::string_view text);
    [[nodiscard]] std::string text() const;
};

enum class Scheme : std::uint8_t { nfs, rdma, tcp };

struct Target {
    Scheme scheme = Scheme::rdma;
    Endpoint server;
    /// Only with nfs://.
    std::string directory;
    /// From "?mountport=", as in a libnfs URL.
    std::optional<std::uint16_t> mount_port{};

    /// Throws UsageError.
    static Target parse(std::string_view text);
    [[nodiscard]] std::string text() const;
};

}  // namespace rpcbench
