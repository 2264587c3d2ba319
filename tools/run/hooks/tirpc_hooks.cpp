// Gives an RDMA CLIENT from clnt_create and its relatives, for the programs in the launcher's plan.

#include <dlfcn.h>

#include <algorithm>
#include <cerrno>

#include "base/address.hpp"
#include "base/cancellation.hpp"
#include "base/fault.hpp"
#include "rpc/options/options.hpp"
#include "tools/run/hooks/launch.hpp"
#include "xprtrdma/tirpc.h"

using namespace xprtrdma;

namespace {

/// libtirpc is loaded, since something has called one of its functions. RTLD_NEXT would miss it if
/// it came with a module.
void* stock_function(const char* name) {
    return dlsym(dlopen("libtirpc.so.3", RTLD_LAZY | RTLD_NOLOAD), name);
}

#define STOCK(name) reinterpret_cast<decltype(&(name))>(stock_function(#name))

/// libtirpc's functions call one another, and clnt_rdma_create calls them for a CLIENT on TCP. Only
/// the outermost call is the program's.
class Nested : Immovable {
public:
    Nested() noexcept { ++depth; }
    ~Nested() { --depth; }

    [[nodiscard]] static bool active() noexcept { return depth > 0; }

private:
    static inline thread_local int depth = 0;
};

bool is_ours(rpcprog_t program) {
    return !Nested::active() && run::plan().find_program(program) != nullptr;
}

CLIENT* fail(const rpc_err& error) {
    auto* const last = STOCK(__rpc_createerr)();
    last->cf_stat = error.re_status;
    last->cf_error = error;
    return nullptr;
}

/// `more` is options that follow the plan's, each after a comma.
CLIENT* create(const char* host, rpcprog_t program, rpcvers_t version, const std::string& more) {
    const Nested nested;
    std::string options;
    decltype(&clnt_rdma_create) rdma_create = nullptr;
    try {
        const CancelGuard no_cancel;
        const std::string name = host != nullptr ? host : "";
        options = run::plan().servers[run::server_index(name)].options +
                  run::plan().find_program(program)->options + more;
        rdma_create = XPRTRDMA_LIBRARY(clnt_rdma_create);
        run::note_use(name);
    } catch (...) {
        Fault fault;
        fault.capture();
        run::warn(fault.text());
        rpc_err error{};
        error.re_status = RPC_SYSTEMERROR;
        error.re_errno = fault.code();
        return fail(error);
    }
    CLIENT* const client = rdma_create(host, program, version, options.c_str());
    if (client == nullptr) {
        run::warn(XPRTRDMA_LIBRARY(xprtrdma_last_error)());
    }
    return client;
}

std::string timeout_option(const timeval* limit) {
    if (limit == nullptr) {
        return "";
    }
    const long milliseconds =
        std::clamp(limit->tv_sec, 0L, 3599L) * 1000 + std::clamp(limit->tv_usec / 1000, 1L, 999L);
    return ",connect_timeout=" + std::to_string(milliseconds / 1000) + '.' +
           std::to_string(1000 + milliseconds % 1000).substr(1);
}

/// The address's port is treated as a URL's is: it may be the server's port for TCP.
CLIENT* create_at(const Address& server, rpcprog_t program, rpcvers_t version) {
    const bool says_more = server.port() != 0 && server.port() != rpc::nfs_tcp_port;
    return create(server.host().c_str(), program, version,
                  says_more ? ",nfsport=" + std::to_string(server.port()) : "");
}

/// Asks with a NULL call for the highest version from `low` to `high` that the server has.
CLIENT* create_highest(const char* host, rpcprog_t program, rpcvers_t* found, rpcvers_t low,
                       rpcvers_t high, const timeval* limit) {
    CLIENT* const client = create(host, program, high, timeout_option(limit));
    if (client == nullptr) {
        return nullptr;
    }
    const auto nothing = reinterpret_cast<xdrproc_t>(stock_function("xdr_void"));
    for (rpc_err error{};;) {
        if (clnt_call(client, NULLPROC, nothing, nullptr, nothing, nullptr, (timeval{10, 0})) ==
            RPC_SUCCESS) {
            *found = high;
            return client;
        }
        clnt_geterr(client, &error);
        if (error.re_status != RPC_PROGVERSMISMATCH || high <= std::max(low, error.re_vers.low) ||
            error.re_vers.high < low) {
            clnt_destroy(client);
            return fail(error);
        }
        high = std::min(high - 1, error.re_vers.high);
        clnt_control(client, CLSET_VERS, &high);
    }
}

/// For a CLIENT that must use the program's own socket.
template <typename Create, typename... Arguments>
CLIENT* create_on_socket(rpcprog_t program, Create stock, Arguments... arguments) {
    if (is_ours(program)) {
        const CancelGuard no_cancel;
        run::warn("the calls to RPC program " + std::to_string(program) +
                  " do not use RDMA, because the program made its own socket for them");
    }
    const Nested nested;
    return stock(arguments...);
}

/// For the functions from before TI-RPC. Given RPC_ANYSOCK, they make the socket; it stays -1 here.
template <typename Create, typename... Arguments>
CLIENT* create_old_style(Create stock, sockaddr_in* server, u_long program, u_long version,
                         const int* socket, Arguments... arguments) {
    const auto number = static_cast<rpcprog_t>(program);
    return is_ours(number) && *socket == RPC_ANYSOCK
               ? create_at(Address(reinterpret_cast<sockaddr*>(server)), number,
                           static_cast<rpcvers_t>(version))
               : create_on_socket(number, stock, server, program, version, arguments...);
}

}  // namespace

extern "C" {

XPRTRDMA_API CLIENT* clnt_create(const char* host, rpcprog_t program, rpcvers_t version,
                                 const char* type) {
    return clnt_create_timed(host, program, version, type, nullptr);
}

XPRTRDMA_API CLIENT* clnt_create_timed(const char* host, rpcprog_t program, rpcvers_t version,
                                       const char* type, const timeval* limit) {
    return is_ours(program) ? create(host, program, version, timeout_option(limit))
                            : STOCK(clnt_create_timed)(host, program, version, type, limit);
}

XPRTRDMA_API CLIENT* clnt_create_vers(const char* host, rpcprog_t program, rpcvers_t* found,
                                      rpcvers_t low, rpcvers_t high, const char* type) {
    return clnt_create_vers_timed(host, program, found, low, high, type, nullptr);
}

XPRTRDMA_API CLIENT* clnt_create_vers_timed(const char* host, rpcprog_t program, rpcvers_t* found,
                                            rpcvers_t low, rpcvers_t high, const char* type,
                                            const timeval* limit) {
    return is_ours(program)
               ? create_highest(host, program, found, low, high, limit)
               : STOCK(clnt_create_vers_timed)(host, program, found, low, high, type, limit);
}

XPRTRDMA_API CLIENT* clnt_tp_create(const char* host, rpcprog_t program, rpcvers_t version,
                                    const netconfig* network) {
    return clnt_tp_create_timed(host, program, version, network, nullptr);
}

XPRTRDMA_API CLIENT* clnt_tp_create_timed(const char* host, rpcprog_t program, rpcvers_t version,
                                          const netconfig* network, const timeval* limit) {
    return is_ours(program) && network != nullptr &&
                   std::string_view(network->nc_protofmly) != NC_LOOPBACK
               ? create(host, program, version, timeout_option(limit))
               : STOCK(clnt_tp_create_timed)(host, program, version, network, limit);
}

XPRTRDMA_API CLIENT* clnt_tli_create(int socket, const netconfig* network, netbuf* server,
                                     rpcprog_t program, rpcvers_t version, u_int send_size,
                                     u_int receive_size) {
    const bool has_address = server != nullptr && server->len >= sizeof(sockaddr_in);
    const Address address = has_address ? Address(static_cast<sockaddr*>(server->buf)) : Address();
    return is_ours(program) && socket == RPC_ANYFD && address
               ? create_at(address, program, version)
               : create_on_socket(program, STOCK(clnt_tli_create), socket, network, server, program,
                                  version, send_size, receive_size);
}

XPRTRDMA_API CLIENT* clnttcp_create(sockaddr_in* server, u_long program, u_long version,
                                    int* socket, u_int send_size, u_int receive_size) {
    return create_old_style(STOCK(clnttcp_create), server, program, version, socket, socket,
                            send_size, receive_size);
}

XPRTRDMA_API CLIENT* clntudp_create(sockaddr_in* server, u_long program, u_long version,
                                    timeval retry, int* socket) {
    return create_old_style(STOCK(clntudp_create), server, program, version, socket, retry, socket);
}

XPRTRDMA_API CLIENT* clntudp_bufcreate(sockaddr_in* server, u_long program, u_long version,
                                       timeval retry, int* socket, u_int send_size,
                                       u_int receive_size) {
    return create_old_style(STOCK(clntudp_bufcreate), server, program, version, socket, retry,
                            socket, send_size, receive_size);
}

XPRTRDMA_API CLIENT* clnt_vc_create(int socket, const netbuf* server, rpcprog_t program,
                                    rpcvers_t version, u_int send_size, u_int receive_size) {
    return create_on_socket(program, STOCK(clnt_vc_create), socket, server, program, version,
                            send_size, receive_size);
}

XPRTRDMA_API CLIENT* clnt_dg_create(int socket, const netbuf* server, rpcprog_t program,
                                    rpcvers_t version, u_int send_size, u_int receive_size) {
    return create_on_socket(program, STOCK(clnt_dg_create), socket, server, program, version,
                            send_size, receive_size);
}
}
