#include "bench/nfs/target.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "bench/support/text.hpp"

namespace rpcbench {
namespace {

constexpr std::array<std::string_view, 3> schemes{"nfs://", "rdma://", "tcp://"};

}  // namespace

Endpoint Endpoint::parse(std::string_view text) {
    text = trim(text);
    std::string_view host = text;
    std::string_view rest;
    if (const auto bracket = text.find(']'); text.starts_with('[') && bracket != text.npos) {
        host = text.substr(1, bracket - 1);
        rest = text.substr(bracket + 1);
    } else if (std::count(text.begin(), text.end(), ':') == 1) {
        host = text.substr(0, text.find(':'));
        rest = text.substr(host.size());
    }
    Endpoint endpoint{std::string(host), {}};
    bool valid = !host.empty() && !host.starts_with('[');
    // A colon with no port is allowed, because mount's users write nfs://host:/dir.
    if (!rest.empty() && rest != ":") {
        std::uint16_t port = 0;
        const auto [end, error] = std::from_chars(rest.begin() + 1, rest.end(), port);
        valid = valid && rest[0] == ':' && error == std::errc() && end == rest.end();
        endpoint.port = port;
    }
    if (!valid) {
        throw UsageError("'{}' is not an address; write host, host:port or [IPv6]:port", text);
    }
    return endpoint;
}

std::string Endpoint::text() const {
    const std::string name = host.find(':') == host.npos ? host : fmt::format("[{}]", host);
    return port ? fmt::format("{}:{}", name, *port) : name;
}

Target Target::parse(std::string_view text) {
    text = trim(text);
    const auto* scheme = std::find_if(schemes.begin(), schemes.end(), [&](std::string_view each) {
        return lower(text).starts_with(each);
    });
    if (scheme == schemes.end()) {
        throw UsageError(
            "'{}' is neither a command nor a target; write nfs://host/dir, rdma://host:port or "
            "tcp://host:port, or see --help",
            text);
    }
    const std::string_view rest = text.substr(scheme->size());
    const std::size_t slash = std::min(rest.find('/'), rest.size());
    Target target{static_cast<Scheme>(scheme - schemes.begin()),
                  Endpoint::parse(rest.substr(0, slash)), std::string(rest.substr(slash))};
    while (target.directory.size() > 1 && target.directory.ends_with('/')) {
        target.directory.pop_back();
    }
    if (target.scheme == Scheme::nfs) {
        if (target.directory.empty()) {
            throw UsageError("'{}' names no directory; write nfs://host/dir", text);
        }
    } else if (target.directory.size() > 1) {
        throw UsageError("'{}' has a directory, which only nfs:// takes; leave it out", text);
    } else if (target.scheme == Scheme::tcp && !target.server.port) {
        throw UsageError("'{}' names no port; give the one that rpcbench serve prints", text);
    } else {
        target.directory.clear();
    }
    return target;
}

std::string Target::text() const {
    return fmt::format("{}{}{}", schemes.at(static_cast<std::size_t>(scheme)), server.text(),
                       directory);
}

}  // namespace rpcbench
