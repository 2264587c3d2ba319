#include "rpc/tirpc/tcp_client.hpp"

#include <csignal>

#include "base/tcp.hpp"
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

/// The errno with which this thread's last call was refused, and the serial of its client.
thread_local constinit std::pair<std::uint64_t, int> last_refusal{};

/// What the call would do. Its arguments are encoded once more for that, if they decide it.
nfs::Outline outline_of(const CallHeader& header, xdrproc_t encode, void* arguments) {
    std::vector<std::byte> bytes;
    if (header.program == nfs::program && header.version == 4 && encode != nullptr) {
        bytes.resize(xdr_sizeof(encode, arguments));
        XDR stream{};
        xdrmem_create(&stream, reinterpret_cast<char*>(bytes.data()),
                      static_cast<u_int>(bytes.size()), XDR_ENCODE);
        bytes.resize(encode(&stream, arguments) != 0 ? XDR_GETPOS(&stream) : 0);
    }
    return nfs::outline(header, Cursor(Bytes(bytes)));
}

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
Descriptor connect_over_tcp(const Address& server, const Options& options) {
    // As clnt_create does. Only root gets a reserved port, and only some servers ask for one.
    Descriptor stream = connect_tcp(server, options.transport.connect_timeout,
                                    "start the server, or give its TCP port as nfsport=",
                                    [](int fd) { bindresvport(fd, nullptr); });
    // A call's timeout covers only the wait for its reply, not the wait for room in the socket. If
    // a write merely timed out, later bytes would complete its record, so this ends the connection.
    if (!options.transport.hard) {
        const auto limit = std::chrono::ceil<std::chrono::milliseconds>(options.soft_limit());
        const int millis = static_cast<int>(std::min<long>(limit.count(), INT_MAX));
        setsockopt(stream.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, &millis, sizeof millis);
    }
    return stream;
}

/// libtirpc would raise SIGPIPE by writing to a connection that `soft` has ended.
template <typename Call>
clnt_stat without_sigpipe(Call call) {
    sigset_t pipe;
    sigset_t before;
    sigemptyset(&pipe);
    sigaddset(&pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe, &before);
    const clnt_stat status = call();
    if (const timespec no_wait{}; status != RPC_SUCCESS && sigismember(&before, SIGPIPE) == 0) {
        sigtimedwait(&pipe, nullptr, &no_wait);
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return status;
}

/// Throws Error.
CLIENT* create_stock(Address server, rpcprog_t program, rpcvers_t version, const Options& options) {
    // After a fallback, a port in the host's name was meant for RDMA.
    if (server.port() == 0 || !options.asks_for_tcp()) {
        server.set_port(options.tcp_port() != 0   ? options.tcp_port()
                        : program == nfs::program ? nfs_tcp_port
                                                  : ask_rpcbind(server, program, version));
    }
    Descriptor stream = connect_over_tcp(server, options);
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

TcpClient::TcpClient(CLIENT::clnt_ops& stock, Options options, const Fault& explanation)
    : CLIENT::clnt_ops(stock),
      stock_(stock),
      options_(std::move(options)),
      explanation_(explanation) {
    cl_call = call;
    cl_geterr = get_error;
    cl_control = control;
    cl_destroy = destroy;
}

CLIENT* TcpClient::create(const char* host, rpcprog_t program, rpcvers_t version,
                          const Options& options, const Fault& cause) {
    Fault failure;
    for (const Address& server : resolve(host, 0)) {
        try {
            CLIENT* const client = create_stock(server, program, version, options);
            client->cl_ops = undo_if_unwound(
                [&] { return new TcpClient(*client->cl_ops, options, tcp_explanation(cause)); },
                [&] { clnt_destroy(client); });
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
        CallHeader header;
        header.procedure = procedure;
        const bool has_destination = destination.iov_len > 0 && decode != nullptr;
        if (has_destination || self.options_.read_only || self.options_.expected) {
            clnt_control(client, CLGET_PROG, &header.program);
            clnt_control(client, CLGET_VERS, &header.version);
        }
        if (header.program == nfs::program && procedure != 0) {
            check_flavor(self.options_.expected,
                         static_cast<std::uint32_t>(client->cl_auth->ah_cred.oa_flavor));
        }
        if (self.options_.read_only) {
            check_read_only(header, outline_of(header, encode, arguments));
        }
        binding = has_destination ? find_binding(header.program, header.version) : nullptr;
    });
    last_refusal = {self.serial_, -refusal};
    if (refusal != 0) {
        return RPC_CANTSEND;
    }
    std::optional<ResultTap> tap;
    if (binding != nullptr && binding->lists(procedure)) {
        results = &tap.emplace(*binding, procedure, destination, decode, results);
        decode = ResultTap::routine();
    }
    const auto stock = [&] {
        return self.stock_.cl_call(client, procedure, encode, arguments, decode, results,
                                   self.within_soft_limit(timeout));
    };
    return self.options_.transport.hard ? stock() : without_sigpipe(stock);
}

void TcpClient::get_error(CLIENT* client, rpc_err* error) {
    const TcpClient& self = *of(client);
    self.stock_.cl_geterr(client, error);
    if (const auto [serial, code] = last_refusal; serial == self.serial_ && code != 0) {
        error->re_status = RPC_CANTSEND;
        error->re_errno = code;
    }
}

bool_t TcpClient::control(CLIENT* client, u_int request, void* info) {
    const TcpClient& self = *of(client);
    timeval limited{};
    if (request == CLSET_TIMEOUT && info != nullptr) {
        limited = self.within_soft_limit(*static_cast<const timeval*>(info));
        info = &limited;
    }
    return self.stock_.cl_control(client, request, info);
}

timeval TcpClient::within_soft_limit(const timeval& timeout) const noexcept {
    const timeval limit = as_timeval(options_.soft_limit());
    return !options_.transport.hard && valid(timeout) && timercmp(&timeout, &limit, >) ? limit
                                                                                       : timeout;
}

void TcpClient::destroy(CLIENT* client) {
    const std::unique_ptr<TcpClient> self(of(client));
    client->cl_ops = &self->stock_;
    clnt_destroy(client);
}

}  // namespace xprtrdma::rpc::tirpc
