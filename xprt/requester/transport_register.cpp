// The application's registered memory.

#include <cerrno>

#include "xprt/requester/transport.hpp"

namespace xprtrdma::xprt {

void Transport::register_memory(const mr::RegisteredMemory& memory) {
    try {
        memory_.server().add(memory);
    } catch (const Error& error) {
        if (error.fault().code() != ENOMEM || !memory_.trim()) {
            throw;
        }
        memory_.server().add(memory);
    }
}

void Transport::deregister_memory(const std::byte* start) {
    const Bytes memory = memory_.server().range_at(start);
    if (memory.empty()) {
        throw Error(ENOENT, "cannot deregister %p: no registered memory starts there",
                    static_cast<const void*>(start));
    }
    std::optional<std::uint32_t> user = calls_.user_of(memory);
    for (const Path& path : paths()) {
        if (path.up()) {
            path.connection()->each_call(
                [&](const Call& call) { user = call.uses(memory) ? call.request.xid : user; });
        }
    }
    if (user) {
        throw Error(EBUSY, "cannot deregister %p: call %#x uses it; wait for it or cancel it",
                    static_cast<const void*>(start), *user);
    }
    memory_.server().remove(start);
}

}  // namespace xprtrdma::xprt
