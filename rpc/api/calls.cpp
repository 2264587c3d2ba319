// The public functions that open transports, make calls and register memory.

#include "base/pages.hpp"
#include "rpc/api/sized.hpp"
#include "rpc/binding/declared.hpp"
#include "rpc/client/client.hpp"

using namespace xprtrdma;
using namespace xprtrdma::rpc;

namespace {

MutableBytes range_to_register(void* start, std::size_t length) {
    if (start == nullptr || length == 0 || length > UINTPTR_MAX - address_of(start)) {
        throw Error(EINVAL, "cannot register %zu bytes at %p", length, start);
    }
    return {static_cast<std::byte*>(start), length};
}

int submit(Client& client, const xprtrdma_call* call) {
    xprtrdma_call copy;
    const xprtrdma_call& given = read_sized(call, copy, "the call");
    if ((given.flags & ~(XPRTRDMA_MORE | XPRTRDMA_NO_RESEND)) != 0) {
        throw Error(EINVAL, "the call has unknown flags: %#x", given.flags);
    }
    const Resend resend =
        (given.flags & XPRTRDMA_NO_RESEND) != 0 ? Resend::nobody : Resend::transport;
    const std::chrono::milliseconds timeout(given.timeout_ms);
    if (client.submit(given, resend,
                      {.deadline = timeout.count() > 0 ? Client::now() + timeout : never})) {
        return 0;
    }
    // Not thrown: pushing back is routine.
    last_error().set(EAGAIN, "%u calls are unfinished; wait for one, or raise maxqueue",
                     client.options().transport.max_queue);
    return failure();
}

}  // namespace

const char* xprtrdma_last_error(void) {
    return last_error().text();
}

xprtrdma_transport* xprtrdma_open(const char* host, const char* options) {
    xprtrdma_transport* transport = nullptr;
    guarded_cancellable([&] {
        const Options parsed = parse_options(options);
        refuse_tcp(parsed, "xprtrdma_open");
        transport = Client::open(host, parsed, Client::Kind::plain).release();
    });
    return transport;
}

xprtrdma_transport* xprtrdma_clone(xprtrdma_transport* transport) {
    xprtrdma_transport* clone = nullptr;
    guarded_cancellable([&] { clone = client_of(transport).clone().release(); });
    return clone;
}

void xprtrdma_close(xprtrdma_transport* transport) {
    if (transport == nullptr) {
        return;
    }
    auto* const client = static_cast<Client*>(transport);
    if (client->may_close("xprtrdma_close", Client::Kind::plain)) {
        const Client::Owner closed(client);
    }
}

int xprtrdma_fd(const xprtrdma_transport* transport) {
    return with_client(const_cast<xprtrdma_transport*>(transport),
                       [](Client& client) { return client.fd(); });
}

XPRTRDMA_FAST_PATH int xprtrdma_process(xprtrdma_transport* transport, int timeout_ms) {
    return guarded_cancellable([&] {
        const CancelGuard no_cancel;
        Client& client = client_of(transport);
        const Client::Use use(client);
        return static_cast<int>(client.loop().process(timeout_ms, no_cancel.point()));
    });
}

uint32_t xprtrdma_next_xid(xprtrdma_transport* transport) {
    return transport != nullptr ? static_cast<Client*>(transport)->next_xid() : 0;
}

XPRTRDMA_FAST_PATH int xprtrdma_submit(xprtrdma_transport* transport, const xprtrdma_call* call) {
    return with_client(transport, [&](Client& client) {
        // Earlier calls may have been held back for this one, however it comes to be refused.
        return undo_if_unwound([&] { return submit(client, call); }, [&] { client.flush(); });
    });
}

int xprtrdma_cancel(xprtrdma_transport* transport, uint32_t xid) {
    return with_client(transport, [&](Client& client) {
        if (!client.cancel(xid)) {
            throw Error(ENOENT, "cannot cancel XID %#x: no unfinished call has it", xid);
        }
    });
}

int xprtrdma_register(xprtrdma_transport* transport, void* memory, size_t length) {
    return with_client(transport, [&](Client& client) {
        const MutableBytes range = range_to_register(memory, length);
        // Pinning would not show this: some strategies pin nothing yet, and with nvidia-peermem the
        // device takes a GPU's pointer.
        if (is_inaccessible(range)) {
            throw Error(EFAULT,
                        "cannot register %s at %p: the processor cannot read and write all of it; "
                        "give writable memory, or for a GPU's use xprtrdma_register_dmabuf",
                        SizeText(length).c_str(), memory);
        }
        client.register_memory(range);
    });
}

int xprtrdma_register_dmabuf(xprtrdma_transport* transport, void* address, size_t length, int fd,
                             uint64_t offset) {
    return with_client(transport, [&](Client& client) {
        client.register_dmabuf(range_to_register(address, length), fd, offset);
    });
}

int xprtrdma_set_dmabuf_copy(xprtrdma_transport* transport, void* address, xprtrdma_copy_fn copy,
                             void* context) {
    return with_client(transport, [&](Client& client) {
        client.set_dmabuf_copy(static_cast<const std::byte*>(address), copy, context);
    });
}

int xprtrdma_deregister(xprtrdma_transport* transport, void* memory) {
    return with_client(transport, [&](Client& client) {
        client.deregister_memory(static_cast<const std::byte*>(memory));
    });
}

int xprtrdma_declare(uint32_t program, uint32_t version, const xprtrdma_procedure* procedures,
                     size_t count) {
    return guarded([&] {
        std::vector<Procedure> list;
        for (const xprtrdma_procedure* next = procedures; list.size() < count;) {
            xprtrdma_procedure copy;
            list.push_back(read_sized(next, copy, "a procedure"));
            // The caller's header decides how far apart they are.
            next = reinterpret_cast<const xprtrdma_procedure*>(reinterpret_cast<const char*>(next) +
                                                               next->size);
        }
        declare(program, version, list);
    });
}

int xprtrdma_serve_callbacks(xprtrdma_transport* transport, uint32_t program, uint32_t version,
                             xprtrdma_callback_fn serve, void* context) {
    return with_client(transport, [&](Client& client) {
        client.serve_callbacks({program, version, required(serve, "the function"), context});
    });
}

int xprtrdma_watch_connections(xprtrdma_transport* transport, xprtrdma_connection_fn changed,
                               void* context) {
    return with_client(transport,
                       [&](Client& client) { client.watch_connections(changed, context); });
}
