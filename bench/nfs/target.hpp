#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/address.hpp"

namespace rpcbench {

using xprtrdma::Endpoint;

constexpr std::uint16_t nfs_rdma_port = 20049;

/// As Endpoint::parse, but throws UsageError.
Endpoint parse_endpoint(std::string_view text);

enum class Scheme : std::uint8_t { nfs, rdma, tcp };

struct Target {
    Scheme scheme = Scheme::rdma;
    /// With nfs://, it has no port: the library chooses that from the options.
    Endpoint server;

    // The rest is only for nfs://, which is a libnfs URL.
    std::string directory;
    std::optional<std::uint16_t> url_port{};
    std::optional<std::uint16_t> mount_port{};
    std::optional<std::uint32_t> uid{};
    std::optional<std::uint32_t> gid{};
    /// What the URL says, as the library's options. Each is followed by a comma.
    std::string options{};

    /// Throws UsageError.
    static Target parse(std::string_view text);
    [[nodiscard]] std::string text() const;
};

}  // namespace rpcbench
