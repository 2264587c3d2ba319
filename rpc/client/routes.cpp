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

std::vector<std::vector<xprt::Route>> plan_paths(const std::string& host, const Options& options) {
    const auto servers = resolve_each(
        options.addresses.empty() ? std::vector{host} : options.addresses, options.rdma_port());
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
