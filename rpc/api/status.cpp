// The public functions that show what is happening.

#include <cstdio>

#include "rpc/api/sized.hpp"
#include "rpc/client/client.hpp"
#include "rpc/client/tcp_choice.hpp"

using namespace xprtrdma;
using namespace xprtrdma::rpc;

int xprtrdma_get_status(xprtrdma_transport* transport, int connection, xprtrdma_status* status) {
    return with_client(transport, [&](Client& client) {
        write_sized(status, client.status(connection), "the status");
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
                *required(value, "the value") = client.counters(connection).*counter.field;
                return;
            }
        }
        throw Error(ENOENT, "there is no counter '%s'; xprtrdma_counter_name lists them", name);
    });
}

int xprtrdma_format_mountstats(xprtrdma_transport* transport, int connection, char* line,
                               size_t room) {
    return with_client(transport, [&](Client& client) {
        const Time last_send = client.last_send();
        const auto idle = std::chrono::floor<std::chrono::seconds>(
            last_send == Time() ? Duration::zero() : Client::now() - last_send);
        const std::string text =
            mountstats_line(client.counters(connection), static_cast<std::uint64_t>(idle.count()));
        return std::snprintf(room > 0 ? required(line, "the line") : nullptr, room, "%s\n",
                             text.c_str());
    });
}

uint64_t xprtrdma_tcp_fallbacks(void) {
    return tcp_fallbacks();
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
