#include "rpc/client/routes.hpp"

#include <algorithm>
#include <cerrno>

#include "base/fork.hpp"

namespace xprtrdma::rpc {
namespace {

using Addresses = std::vector<Address>;

/// Each of a name's addresses comes first for one path, which turns to the others if it is dead.
/// The first is chosen at random, so that many clients together use all of a large pool.
std::vector<Addresses> spread_over(Addresses pool) {
    std::vector<Addresses> servers;
    std::rotate(pool.begin(), pool.begin() + static_cast<long>(random_word() % pool.size()),
                pool.end());
    while (servers.size() < std::min<std::size_t>(pool.size(), most_connections)) {
        servers.push_back(pool);
        std::rotate(pool.begin(), pool.begin() + 1, pool.end());
    }
    return servers;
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
    std::vector<Addresses> servers;
    for (const std::string& name :
         options.addresses.empty() ? std::vector{host} : options.addresses) {
        servers.push_back(resolve(name, options.rdma_port()));
    }
    if (options.spread) {
        servers = spread_over(servers.front());
    }
    std::vector<Addresses> sources;
    std::ranges::transform(options.source_addresses, std::back_inserter(sources), resolve_local);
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
