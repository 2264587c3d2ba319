// What a Client shows of its transport.

#include "base/text.hpp"
#include "rpc/client/client.hpp"

namespace xprtrdma::rpc {
namespace {

void add_path(const xprt::Path& path, xprtrdma_status& status) {
    if (status.server[0] == '\0') {
        set_text(status.server, path.name());
    }
    if (!path.up()) {
        return;
    }
    const xprt::Connection& connection = *path.connection();
    status.credits += connection.credits();
    status.in_flight += static_cast<std::uint32_t>(connection.in_flight());
    if (status.connected++ == 0) {
        status.call_threshold = static_cast<std::uint32_t>(connection.thresholds().call);
        status.reply_threshold = static_cast<std::uint32_t>(connection.thresholds().reply);
        set_text(status.device, connection.device_name());
        set_text(status.server, path.name());
    }
}

}  // namespace

std::span<const xprt::Path> Client::chosen_paths(int connection) const {
    const std::span<const xprt::Path> paths = transport().paths();
    if (connection == XPRTRDMA_ALL) {
        return paths;
    }
    if (connection < 0 || static_cast<std::size_t>(connection) >= paths.size()) {
        throw Error(ERANGE, "there is no connection %d: the transport has %zu", connection,
                    paths.size());
    }
    return paths.subspan(static_cast<std::size_t>(connection), 1);
}

xprtrdma_status Client::status(int connection) const {
    xprtrdma_status status{};
    status.size = sizeof status;
    status.provider = name_of(options_.provider);
    status.strategy = transport().strategy();
    status.connections = static_cast<std::uint32_t>(transport().paths().size());
    status.queued = static_cast<std::uint32_t>(transport().queued());
    status.max_payload = static_cast<std::uint32_t>(max_payload());
    set_text(status.last_error, transport().last_fault().text());
    for (const xprt::Path& path : chosen_paths(connection)) {
        add_path(path, status);
    }
    return status;
}

std::size_t Client::if_there_is_room(std::size_t payload) const noexcept {
    const std::span<const xprt::Path> paths = transport().paths();
    const auto up = std::ranges::find_if(paths, &xprt::Path::up);
    if (payload == payload_limit_.usual() || up == paths.end()) {
        return payload_limit_.usual();
    }
    const mr::Domain& domain = up->connection()->domain();
    return domain.quota().has_room(domain.protection_domain(), PayloadLimit::room_wanted)
               ? payload
               : payload_limit_.usual();
}

Counters Client::counters(int connection) const {
    return connection == XPRTRDMA_ALL ? transport().counters()
                                      : chosen_paths(connection).front().counters;
}

Address Client::server_address() const noexcept {
    const std::span<const xprt::Path> paths = transport().paths();
    const auto worked = std::ranges::find_if(paths, &xprt::Path::was_up);
    return (worked != paths.end() ? *worked : paths.front()).route().server;
}

}  // namespace xprtrdma::rpc
