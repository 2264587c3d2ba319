#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace xprtrdma {

/// An IPv4 or IPv6 address with a port, or none.
class Address {
public:
    Address() = default;
    /// Any other family gives none.
    explicit Address(const sockaddr* address) noexcept;

    [[nodiscard]] const sockaddr* get() const noexcept {
        return reinterpret_cast<const sockaddr*>(&storage_);
    }
    [[nodiscard]] socklen_t size() const noexcept;
    [[nodiscard]] int family() const noexcept { return storage_.ss_family; }
    [[nodiscard]] std::uint16_t port() const noexcept;
    void set_port(std::uint16_t port) noexcept;
    [[nodiscard]] bool loopback() const noexcept;
    bool operator==(const Address& other) const noexcept;
    explicit operator bool() const noexcept { return family() != AF_UNSPEC; }

    /// "192.0.2.1" or "2001:db8::1".
    [[nodiscard]] std::string host() const;
    /// "192.0.2.1:20049" or "[2001:db8::1]:20049".
    [[nodiscard]] std::string text() const;

private:
    sockaddr_storage storage_{};
};

/// A host's name or address, and perhaps a port, as a user writes them.
struct Endpoint {
    std::string host;
    std::optional<std::uint16_t> port;

    /// Takes "host", "host:port", "v6" or "[v6]:port", each perhaps after "rdma://". Throws Error.
    static Endpoint parse(std::string_view text);
    [[nodiscard]] std::string text() const;
};

/// An endpoint's addresses; at least one. Both throw Error.
std::vector<Address> resolve(const Endpoint& endpoint, std::uint16_t default_port);
std::vector<Address> resolve(std::string_view name, std::uint16_t default_port);

/// The addresses of a network interface, or else those of the host with this name; at least one.
/// Throws Error.
std::vector<Address> resolve_local(const std::string& name);

}  // namespace xprtrdma
