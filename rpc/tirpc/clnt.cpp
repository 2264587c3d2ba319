// The CLIENT: libtirpc's six operations, on a Caller.

#include "rpc/binding/nfs/nfs.hpp"
#include "rpc/client/expectation.hpp"
#include "rpc/client/tcp_choice.hpp"
#include "rpc/tirpc/caller.hpp"
#include "rpc/tirpc/conventions.hpp"
#include "rpc/tirpc/tcp_client.hpp"
#include "xprtrdma/tirpc.h"

using namespace xprtrdma;
using namespace xprtrdma::rpc;
using namespace xprtrdma::rpc::tirpc;

namespace {

struct Handle {
    Handle(const char* host, rpcprog_t program, rpcvers_t version, const Options& options)
        : caller(host, program, version, options), netid(netid_of(caller.server())) {}

    CLIENT client{};
    Caller caller;
    std::string netid;
    std::string device;
    /// Unlike its address, this is never another handle's.
    const std::uint64_t serial = ++serials;
    static inline std::atomic<std::uint64_t> serials;
};

/// What this thread last did with a handle, and is about to do with one.
struct ThreadState {
    std::uint64_t called = 0;
    rpc_err result{};
    std::uint64_t destined = 0;
    iovec destination{};
};
thread_local constinit ThreadState this_thread;

Handle& handle_of(CLIENT* client) {
    return *static_cast<Handle*>(client->cl_private);
}

clnt_stat call(CLIENT* client, rpcproc_t procedure, xdrproc_t encode, void* arguments,
               xdrproc_t decode, void* results, timeval timeout) {
    Handle& handle = handle_of(client);
    ThreadState& state = this_thread;
    Invocation invocation{client->cl_auth, 0,         0,      procedure, {},
                          encode,          arguments, decode, results,   {}};
    if (state.destined == handle.serial) {
        invocation.destination = state.destination;
        state.destined = 0;
    }
    rpc_err result{};
    if (const int code = guarded_cancellable([&] {
            required(invocation.auth, "the CLIENT's cl_auth");
            result = handle.caller.call(invocation, timeout);
        })) {
        result.re_status = RPC_CANTSEND;
        result.re_errno = -code;
    }
    state.called = handle.serial;
    state.result = result;
    return result.re_status;
}

void get_error(CLIENT* client, rpc_err* error) {
    Handle& handle = handle_of(client);
    *error = this_thread.result;
    if (this_thread.called != handle.serial) {
        guarded([&] { *error = handle.caller.last_result(); });
    }
}

bool_t free_results(CLIENT* /*client*/, xdrproc_t decode, void* results) {
    return free_decoded(decode, results);
}

bool_t control(CLIENT* client, u_int request, void* info) {
    const int done = guarded([&] {
        check_outside_log();
        return handle_of(client).caller.control(request, info) ? 1 : 0;
    });
    return done > 0;
}

void destroy(CLIENT* client) {
    Handle& handle = handle_of(client);
    if (handle.caller.client().may_close("clnt_destroy", Client::Kind::shared)) {
        delete &handle;
    }
}

// As over TCP, abort does nothing: a blocked call ends by its timeout, or by xprtrdma_cancel.
CLIENT::clnt_ops operations{call, [](CLIENT*) {}, get_error, free_results, destroy, control};

Handle& checked_handle(CLIENT* client) {
    if (required(client, "the CLIENT")->cl_ops != &operations) {
        throw Error(EINVAL, "this CLIENT was not made by clnt_rdma_create");
    }
    return handle_of(client);
}

CLIENT* create_on_rdma(const char* host, rpcprog_t program, rpcvers_t version,
                       const Options& options) {
    auto handle = std::make_unique<Handle>(host, program, version, options);
    handle->client.cl_auth = handle->caller.no_auth();
    handle->client.cl_ops = &operations;
    handle->client.cl_netid = handle->netid.data();
    handle->client.cl_tp = handle->device.data();
    handle->client.cl_private = handle.get();
    return &handle.release()->client;
}

CLIENT* create(const char* host, rpcprog_t program, rpcvers_t version, const Options& options) {
    if (program == nfs::program) {
        check_version(options.expected, std::to_string(version));
    }
    Fault cause;
    if (!options.asks_for_tcp()) {
        try {
            return create_on_rdma(host, program, version, options);
        } catch (const Error& error) {
            cause = error.fault();
        }
        if (!may_fall_back(options, cause)) {
            throw without_fallback(cause);
        }
    }
    return TcpClient::create(host, program, version, options, cause);
}

}  // namespace

CLIENT* clnt_rdma_create(const char* host, rpcprog_t prog, rpcvers_t vers, const char* options) {
    CLIENT* client = nullptr;
    const int code = -guarded_cancellable(
        [&] { client = create(required(host, "the host"), prog, vers, parse_options(options)); });
    if (client == nullptr) {
        rpc_createerr.cf_stat = code == ENXIO ? RPC_UNKNOWNHOST : RPC_SYSTEMERROR;
        rpc_createerr.cf_error.re_status = rpc_createerr.cf_stat;
        rpc_createerr.cf_error.re_errno = code;
    }
    return client;
}

int clnt_rdma_set_destination(CLIENT* client, void* buffer, size_t length) {
    return guarded_cancellable([&] {
        const iovec destination{length > 0 ? required(buffer, "the buffer") : nullptr, length};
        if (TcpClient* const tcp = TcpClient::of(client)) {
            return tcp->set_destination(destination);
        }
        this_thread.destined = checked_handle(client).serial;
        this_thread.destination = destination;
    });
}

xprtrdma_transport* clnt_rdma_transport(CLIENT* client) {
    xprtrdma_transport* transport = nullptr;
    guarded([&] {
        if (const TcpClient* const tcp = TcpClient::of(client)) {
            throw Error(tcp->explanation());
        }
        transport = &checked_handle(client).caller.client();
    });
    return transport;
}
