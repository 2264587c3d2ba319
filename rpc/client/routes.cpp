#include "rpc/client/routes.hpp"

#include <algorithm>
#include <cerrno>

namespace xprtrdma::rpc {
namespace {

using Addresses = std::vector<Address>;

std::vector<Addresses> resolve_each(const std::vector<std::string>& names, std::uint16_t port) {
    std::vector<Addresses> resolved;
    resolved.reserve(names.size());
    for (const std::string& name : names) {
        resolved.push_back(resolve(name, port));
    }
    return resolved;
}

/// Gives ports to the addresses of a name that had none. A URL's port may be meant for TCP, so the
/// usual one is tried after it.
Addresses with_ports(const Addresses& server, const Options& options) {
    if (server.front().port() != 0) {
        return server;
    }
    std::vector<std::uint16_t> ports{options.rdma_port()};
    if (tries_url_port(options)) {
        ports.insert(ports.begin(), options.url_port);
    }
    Addresses all;
    for (const std::uint16_t port : ports) {
        for (Address address : server) {
            address.set_port(port);
            all.push_back(address);
        }
    }
    return all;
}

std::vector<xprt::Route> pair_up(const Addresses& servers, const Addresses& sources) {
    std::vector<xprt::Route> routes;
    for (const Address& server : servers) {
        const auto source = std::find_if(sources.begin(), sources.end(), [&](const Address& one) {
            return !one || one.family() == server.family();
        });
        if (source != sources.end()) {
            routes.push_back({server, *source});
        }
    }
    if (routes.empty()) {
        throw Error(EINVAL, "cannot reach %s from %s: give a srcaddr of the same IP version",
                    servers.front().text().c_str(), sources.front().text().c_str());
    }
    return routes;
}

}  // namespace

bool tries_url_port(const Options& options) noexcept {
    const std::uint16_t port = options.url_port;
    return options.port == 0 && port != 0 && port != nfs_tcp_port && port != nfs_rdma_port;
}

std::vector<std::vector<xprt::Route>> plan_paths(const std::string& host, const Options& options) {
    auto servers =
        resolve_each(options.addresses.empty() ? std::vector{host} : options.addresses, 0);
    for (Addresses& server : servers) {
        server = with_ports(server, options);
    }
    auto sources = resolve_each(options.source_addresses, 0);
    if (sources.empty()) {
        sources.push_back({Address()});
    }
    std::vector<std::vector<xprt::Route>> paths(
        std::max({std::size_t{options.nconnect}, servers.size(), sources.size()}));
    for (std::size_t i = 0; i < paths.size(); ++i) {
        paths[i] = pair_up(servers[i % servers.size()], sources[i % sources.size()]);
    }
    return paths;
}

}  // namespace xprtrdma::rpc
