#include "bench/nfs/target.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/text.hpp"
#include "bench/support/text.hpp"

namespace rpcbench {
namespace {

constexpr std::array<std::string_view, 3> schemes{"nfs://", "rdma://", "tcp://"};
constexpr std::uint16_t nfs_tcp_port = 2049;

/// Takes the settings after a libnfs URL's question mark.
void apply_query(Target& target, std::string_view query) {
    for (const std::string_view item : xprtrdma::list_items(query, '&')) {
        const std::size_t equals = std::min(item.find('='), item.size() - 1);
        const std::string name = lower_case(item.substr(0, equals));
        std::uint16_t number = 0;
        const auto [end, error] = std::from_chars(item.begin() + equals + 1, item.end(), number);
        const bool valid = error == std::errc() && end == item.end() && number != 0;
        if (valid && name == "mountport") {
            target.mount_port = number;
        } else if (valid && name == "nfsport" && number != nfs_tcp_port) {
            target.server.port = number;
        } else if (valid && name == "nfsport") {
            print_note("ignored nfsport=2049, which is NFS's port for TCP");
        } else if (item != "version=3") {
            throw UsageError("bad '{}' in the URL: it takes nfsport=N, mountport=N and version=3",
                             item);
        }
    }
}

}  // namespace

Endpoint Endpoint::parse(std::string_view text) {
    text = trimmed(text);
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
    text = trimmed(text);
    const auto* scheme = std::find_if(schemes.begin(), schemes.end(), [&](std::string_view each) {
        return lower_case(text).starts_with(each);
    });
    if (scheme == schemes.end()) {
        throw UsageError(
            "'{}' is neither a command nor a target; write nfs://host/dir, rdma://host:port or "
            "tcp://host:port, or see --help",
            text);
    }
    std::string_view rest = text.substr(scheme->size());
    std::string_view query;
    if (const auto mark = rest.rfind('?'); rest.find('=', mark) != rest.npos) {
        query = rest.substr(mark + 1);
        rest = rest.substr(0, mark);
    }
    const std::size_t slash = std::min(rest.find('/'), rest.size());
    Target target{static_cast<Scheme>(scheme - schemes.begin()),
                  Endpoint::parse(xprtrdma::percent_decoded(rest.substr(0, slash))),
                  xprtrdma::percent_decoded(rest.substr(slash))};
    apply_query(target, query);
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
