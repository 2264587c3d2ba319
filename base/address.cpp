#include "base/address.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <memory>

#include "base/fault.hpp"
#include "base/text.hpp"

namespace xprtrdma {
namespace {

/// What follows "rdma://", or else the whole name.
std::string without_scheme(std::string_view name) {
    constexpr std::string_view scheme = "rdma://";
    if (lower_case(name.substr(0, scheme.size())) != scheme) {
        return std::string(name);
    }
    name.remove_prefix(scheme.size());
    return percent_decoded(name.substr(0, name.find_last_not_of('/') + 1));
}

}  // namespace

Address::Address(const sockaddr* address) noexcept {
    if (address->sa_family == AF_INET || address->sa_family == AF_INET6) {
        storage_.ss_family = address->sa_family;
        std::memcpy(&storage_, address, size());
    }
}

socklen_t Address::size() const noexcept {
    return family() == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
}

bool Address::operator==(const Address& other) const noexcept {
    return std::memcmp(get(), other.get(), size()) == 0;
}

std::uint16_t Address::port() const noexcept {
    static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
    sockaddr_in address{};
    std::memcpy(&address, &storage_, sizeof address);
    return ntohs(address.sin_port);
}

void Address::set_port(std::uint16_t port) noexcept {
    const std::uint16_t bytes = htons(port);
    std::memcpy(reinterpret_cast<char*>(&storage_) + offsetof(sockaddr_in, sin_port), &bytes,
                sizeof bytes);
}

bool Address::loopback() const noexcept {
    if (family() == AF_INET) {
        sockaddr_in address{};
        std::memcpy(&address, &storage_, sizeof address);
        return ntohl(address.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    }
    sockaddr_in6 address{};
    std::memcpy(&address, &storage_, sizeof address);
    const in6_addr& bits = address.sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(&bits) ||
           (IN6_IS_ADDR_V4MAPPED(&bits) && bits.s6_addr[12] == IN_LOOPBACKNET);
}

std::string Address::host() const {
    std::array<char, 96> text{};
    if (getnameinfo(get(), size(), text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) != 0) {
        return "none";
    }
    return text.data();
}

std::string Address::text() const {
    return *this ? Endpoint{host(), port()}.text() : "none";
}

Endpoint Endpoint::parse(std::string_view text) {
    const std::string whole = without_scheme(trimmed(text));
    const std::string_view name = whole;
    std::string_view host = name;
    std::string_view rest;
    if (const auto close = name.find(']'); name.starts_with('[') && close != name.npos) {
        host = name.substr(1, close - 1);
        rest = name.substr(close + 1);
    } else if (const auto colon = name.find(':'); colon != name.npos && colon == name.rfind(':')) {
        host = name.substr(0, colon);
        rest = name.substr(colon);
    }
    Endpoint endpoint{std::string(host), {}};
    bool valid = !host.empty() && host.find_first_of("/[") == host.npos;
    // A colon with no port is allowed, because mount's users write host:/dir.
    if (!rest.empty() && rest != ":") {
        const char* end = rest.data() + rest.size();
        const auto parsed = std::from_chars(rest.data() + 1, end, endpoint.port.emplace());
        valid = valid && rest[0] == ':' && parsed.ec == std::errc() && parsed.ptr == end;
    }
    if (!valid) {
        throw Error(EINVAL, "'%s' is not an address; write host, host:port or [IPv6]:port",
                    shortened(name).c_str());
    }
    return endpoint;
}

std::string Endpoint::text() const {
    const std::string name = host.find(':') == host.npos ? host : '[' + host + ']';
    return port ? name + ':' + std::to_string(*port) : name;
}

std::vector<Address> resolve(std::string_view name, std::uint16_t default_port) {
    return resolve(Endpoint::parse(name), default_port);
}

std::vector<Address> resolve(const Endpoint& endpoint, std::uint16_t default_port) {
    const std::string& host = endpoint.host;
    const std::uint16_t port = endpoint.port.value_or(default_port);
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    hints.ai_flags = AI_NUMERICSERV;
    addrinfo* found = nullptr;
    if (const int code = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
        if (code == EAI_MEMORY) {
            throw std::bad_alloc();
        }
        throw Error(ENXIO, "cannot resolve '%s': %s; check the name, or give an address",
                    host.c_str(), gai_strerror(code));
    }
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
    std::vector<Address> addresses;
    for (; found != nullptr; found = found->ai_next) {
        addresses.emplace_back(found->ai_addr);
    }
    return addresses;
}

std::vector<Address> resolve_local(const std::string& name) {
    ifaddrs* found = nullptr;
    if (if_nametoindex(name.c_str()) == 0 || getifaddrs(&found) != 0) {
        return resolve(name, 0);
    }
    const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(found, freeifaddrs);
    std::vector<Address> addresses;
    for (; found != nullptr; found = found->ifa_next) {
        if (found->ifa_name == name && found->ifa_addr != nullptr && Address(found->ifa_addr)) {
            addresses.emplace_back(found->ifa_addr);
        }
    }
    if (addresses.empty()) {
        throw Error(EADDRNOTAVAIL,
                    "cannot connect from interface %s: it has no IP address; choose another",
                    name.c_str());
    }
    return addresses;
}

}  // namespace xprtrdma
