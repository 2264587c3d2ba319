// The public functions that show what is happening.

#include <cstdio>

#include "rpc/client/client.hpp"

using namespace xprtrdma;
using namespace xprtrdma::rpc;

namespace {

/// Null for the whole transport.
const xprt::Path* chosen_path(Client& client, int connection) {
    const auto& paths = client.transport().paths();
    if (connection == XPRTRDMA_ALL) {
        return nullptr;
    }
    if (connection < 0 || static_cast<std::size_t>(connection) >= paths.size()) {
        throw Error(ERANGE, "there is no connection %d: the transport has %zu", connection,
                    paths.size());
    }
    return &paths[static_cast<std::size_t>(connection)];
}

Counters counters_of(Client& client, int connection) {
    const xprt::Path* path = chosen_path(client, connection);
    return path != nullptr ? path->counters : client.transport().counters();
}

void set_text(std::span<char> field, const char* text) {
    (void)std::snprintf(field.data(), field.size(), "%s", text);
}

void add_path(const xprt::Path& path, xprtrdma_status& status) {
    if (status.server[0] == '\0') {
        set_text(status.server, path.name());
    }
    if (!path.up()) {
        return;
    }
    const xprt::Connection& connection = *path.connection;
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

int xprtrdma_get_status(xprtrdma_transport* transport, int connection, xprtrdma_status* status) {
    return with_client(transport, [&](Client& client) {
        if (required(status, "the status")->size < sizeof *status) {
            throw Error(EINVAL, "the status has size %zu; set that field to the struct's sizeof",
                        status->size);
        }
        const xprt::Path* chosen = chosen_path(client, connection);
        const xprt::Transport& state = client.transport();
        // A caller with a later header learns from `size` how much was filled in.
        *status = {};
        status->size = sizeof *status;
        status->provider = name_of(client.options().provider);
        status->strategy = state.strategy();
        status->connections = static_cast<std::uint32_t>(state.paths().size());
        status->queued = static_cast<std::uint32_t>(state.queued());
        status->max_payload =
            static_cast<std::uint32_t>(client.options().transport.memory.max_payload);
        set_text(status->last_error, state.last_fault().text());
        for (const xprt::Path& path : state.paths()) {
            if (chosen == nullptr || chosen == &path) {
                add_path(path, *status);
            }
        }
    });
}

const char* xprtrdma_counter_name(size_t index) {
    return index < counter_names().size() ? counter_names()[index].name : nullptr;
}

int xprtrdma_get_counter(xprtrdma_transport* transport, int connection, const char* name,
                         uint64_t* value) {
    return with_client(transport, [&](Client& client) {
        const std::string_view wanted = required(name, "the counter's name");
        for (const CounterName& counter : counter_names()) {
            if (wanted == counter.name) {
                *required(value, "the value") = counters_of(client, connection).*counter.field;
                return;
            }
        }
        throw Error(ENOENT, "there is no counter '%s'; xprtrdma_counter_name lists them", name);
    });
}

int xprtrdma_format_mountstats(xprtrdma_transport* transport, int connection, char* line,
                               size_t room) {
    return with_client(transport, [&](Client& client) {
        const Counters c = counters_of(client, connection);
        // It is read from a coarse clock, and can lie just ahead.
        const Time last_send = client.transport().last_send();
        const auto idle = std::chrono::floor<std::chrono::seconds>(
            last_send == Time() ? Duration::zero()
                                : std::max(client.now() - last_send, Duration::zero()));
        // The kernel's 27 fields; docs/troubleshooting.md names them.
        const std::initializer_list<std::uint64_t> fields{0,
                                                          0,
                                                          c.connects,
                                                          0,
                                                          static_cast<std::uint64_t>(idle.count()),
                                                          c.calls + c.resends,
                                                          c.replies,
                                                          c.unknown_xids,
                                                          c.in_flight_sum,
                                                          c.queued_sum,
                                                          c.read_chunks + c.long_calls,
                                                          c.write_chunks,
                                                          c.reply_chunks,
                                                          c.read_chunk_bytes,
                                                          c.placed_bytes + c.long_reply_bytes,
                                                          c.copied_bytes,
                                                          0,
                                                          c.pins,
                                                          c.pin_failures,
                                                          c.bad_replies,
                                                          c.long_calls,
                                                          0,
                                                          0,
                                                          c.mws_allocated,
                                                          c.local_invalidations,
                                                          c.full_send_queues,
                                                          0};
        std::string text = "\txprt:\trdma";
        for (const std::uint64_t field : fields) {
            text += ' ' + std::to_string(field);
        }
        return std::snprintf(room > 0 ? required(line, "the line") : nullptr, room, "%s\n",
                             text.c_str());
    });
}

void xprtrdma_set_log(int level, void (*log)(void* context, int level, const char* text),
                      void* context) {
    static_assert(static_cast<int>(Level::error) == XPRTRDMA_LOG_ERROR &&
                  static_cast<int>(Level::debug) == XPRTRDMA_LOG_DEBUG);
    Log::set_sink(static_cast<Level>(std::clamp(level, 0, XPRTRDMA_LOG_DEBUG)), log, context);
}

int xprtrdma_list_devices(void (*found)(void* context, const xprtrdma_device* device),
                          void* context) {
    return guarded([&] {
        required(found, "the function");
        const auto devices = xprt::list_devices();
        for (const auto& [provider, info] : devices) {
            const xprtrdma_device device{
                sizeof device,       info.name.c_str(),    name_of(provider),    info.link,
                info.active ? 1 : 0, info.regions ? 1 : 0, info.windows ? 1 : 0, info.note.c_str()};
            found(context, &device);
        }
        return static_cast<int>(devices.size());
    });
}
