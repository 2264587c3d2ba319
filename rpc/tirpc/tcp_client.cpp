#include "rpc/tirpc/tcp_client.hpp"

#include <netinet/tcp.h>

#include "rpc/api/boundary.hpp"
#include "rpc/binding/declared.hpp"
#include "rpc/binding/nfs/nfs.hpp"
#include "rpc/client/expectation.hpp"
#include "rpc/client/tcp_choice.hpp"
#include "rpc/tirpc/conventions.hpp"
#include "rpc/tirpc/result_tap.hpp"

namespace xprtrdma::rpc::tirpc {
namespace {

/// The destination that this thread has named, and the serial of the client that it is for.
thread_local constinit std::pair<std::uint64_t, iovec> named_destination{};

const char* tcp_netid(const Address& address) noexcept {
    return address.family() == AF_INET6 ? "tcp6" : "tcp";
}

/// Throws Error.
std::uint16_t ask_rpcbind(const Address& server, rpcprog_t program, rpcvers_t version) {
    const std::unique_ptr<netconfig, decltype(&freenetconfigent)> network(
        getnetconfigent(tcp_netid(server)), freenetconfigent);
    sockaddr_storage found{};
    netbuf answer{sizeof found, 0, &found};
    if (!network ||
        rpcb_getaddr(program, version, network.get(), &answer, server.host().c_str()) == 0) {
        throw Error(ECONNREFUSED,
                    "rpcbind on %s gives no TCP port for program %u version %u; start the server, "
                    "or give that port as nfsport=",
                    server.host().c_str(), program, version);
    }
    return Address(reinterpret_cast<const sockaddr*>(&found)).port();
}

/// Throws Error.
Descriptor connect_over_tcp(const Address& server, Duration limit) {
    Descriptor stream(socket(server.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
    // As clnt_create does. Only root gets a reserved port, and only some servers ask for one.
    bindresvport(stream.get(), nullptr);
    const int on = 1;
    setsockopt(stream.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    const auto limit_sends = [&](Duration time) {
        const long micros = std::chrono::ceil<std::chrono::microseconds>(time).count();
        const timeval value{micros / 1'000'000, micros % 1'000'000};
        setsockopt(stream.get(), SOL_SOCKET, SO_SNDTIMEO, &value, sizeof value);
    };
    limit_sends(limit);
    if (!stream || connect(stream.get(), server.get(), server.size()) != 0) {
        const int code = !stream ? EMFILE : errno == EINPROGRESS ? ETIMEDOUT : errno;
        throw Error(code,
                    "cannot connect to %s over TCP: %s; start the server, or give its TCP port as "
                    "nfsport=",
                    server.text().c_str(), describe(code));
    }
    limit_sends(Duration::zero());
    return stream;
}

/// Throws Error.
CLIENT* create_stock(Address server, rpcprog_t program, rpcvers_t version, const Options& options) {
    // After a fallback, a port in the host's name was meant for RDMA.
    if (server.port() == 0 || !options.asks_for_tcp()) {
        server.set_port(options.tcp_port() != 0   ? options.tcp_port()
                        : program == nfs::program ? nfs_tcp_port
                                                  : ask_rpcbind(server, program, version));
    }
    Descriptor stream = connect_over_tcp(server, options.transport.connect_timeout);
    const CancelGuard no_cancel;
    const netbuf peer{server.size(), server.size(), const_cast<sockaddr*>(server.get())};
    CLIENT* const client = clnt_vc_create(stream.get(), &peer, program, version, 0, 0);
    if (client == nullptr) {
        throw Error(EIO, "%s", clnt_spcreateerror("libtirpc made no TCP client"));
    }
    stream.release();
    clnt_control(client, CLSET_FD_CLOSE, nullptr);
    client->cl_netid = strdup(tcp_netid(server));
    return client;
}

}  // namespace

TcpClient::TcpClient(CLIENT::clnt_ops& stock, Expected expected, const Fault& explanation)
    : CLIENT::clnt_ops(stock),
      stock_(stock),
      expected_(std::move(expected)),
      explanation_(explanation) {
    cl_call = call;
    cl_destroy = destroy;
}

CLIENT* TcpClient::create(const char* host, rpcprog_t program, rpcvers_t version,
                          const Options& options, const Fault& cause) {
    Fault failure;
    for (const Address& server : resolve(host, 0)) {
        try {
            CLIENT* const client = create_stock(server, program, version, options);
            client->cl_ops = new TcpClient(*client->cl_ops,
                                           program == nfs::program ? options.expected : Expected(),
                                           tcp_explanation(cause));
            note_tcp(options, server.host(), cause);
            return client;
        } catch (const Error& error) {
            failure = error.fault();
        }
    }
    throw Error(failure.code(), "%s%s%s", failure.text(), cause ? "; RDMA had failed too: " : "",
                cause.text());
}

TcpClient* TcpClient::of(CLIENT* client) noexcept {
    return client != nullptr && client->cl_ops->cl_destroy == destroy
               ? static_cast<TcpClient*>(client->cl_ops)
               : nullptr;
}

void TcpClient::set_destination(const iovec& destination) const noexcept {
    named_destination = {serial_, destination};
}

clnt_stat TcpClient::call(CLIENT* client, rpcproc_t procedure, xdrproc_t encode, void* arguments,
                          xdrproc_t decode, void* results, timeval timeout) {
    const TcpClient& self = *of(client);
    iovec destination{};
    if (named_destination.first == self.serial_) {
        destination = std::exchange(named_destination, {}).second;
    }
    const Binding* binding = nullptr;
    const int refusal = guarded([&] {
        if (procedure != 0) {
            check_flavor(self.expected_,
                         static_cast<std::uint32_t>(client->cl_auth->ah_cred.oa_flavor));
        }
        if (destination.iov_len > 0 && decode != nullptr) {
            std::uint32_t program = 0;
            std::uint32_t version = 0;
            clnt_control(client, CLGET_PROG, &program);
            clnt_control(client, CLGET_VERS, &version);
            binding = find_binding(program, version);
        }
    });
    if (refusal != 0) {
        return RPC_CANTSEND;
    }
    if (binding == nullptr || !binding->lists(procedure)) {
        return self.stock_.cl_call(client, procedure, encode, arguments, decode, results, timeout);
    }
    ResultTap tap(*binding, procedure, destination, decode, results);
    return self.stock_.cl_call(client, procedure, encode, arguments, ResultTap::routine(), &tap,
                               timeout);
}

void TcpClient::destroy(CLIENT* client) {
    const std::unique_ptr<TcpClient> self(of(client));
    client->cl_ops = &self->stock_;
    clnt_destroy(client);
}

}  // namespace xprtrdma::rpc::tirpc
