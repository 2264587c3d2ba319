#include "bench/nfs/client.hpp"

#include <netinet/tcp.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include <nfs3.h>

#include "bench/support/text.hpp"

namespace rpcbench {
namespace {

/// A connected socket, or -1 with errno set.
int connect_socket(const addrinfo& address, bool reserved_port) {
    const int fd = socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return -1;
    }
    if (reserved_port) {
        // Failure is ignored: only root gets a reserved port, and only some servers need one.
        sockaddr_storage any{};
        any.ss_family = static_cast<sa_family_t>(address.ai_family);
        bindresvport_sa(fd, reinterpret_cast<sockaddr*>(&any));
    }
    const int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &setup_timeout, sizeof setup_timeout);
    if (connect(fd, address.ai_addr, address.ai_addrlen) != 0) {
        const int code = errno == EINPROGRESS ? ETIMEDOUT : errno;
        close(fd);
        errno = code;
        return -1;
    }
    const timeval forever{};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &forever, sizeof forever);
    return fd;
}

}  // namespace

void Release::operator()(CLIENT* client) const {
    const Owned<AUTH> auth(client->cl_auth);
    clnt_destroy(client);
}

Owned<addrinfo> look_up(const Endpoint& endpoint) {
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* found = nullptr;
    const std::string port = std::to_string(endpoint.port.value_or(0));
    if (const int code = getaddrinfo(endpoint.host.c_str(), port.c_str(), &hints, &found)) {
        throw Failure("cannot resolve '{}': {}; check the name, or give an address", endpoint.host,
                      gai_strerror(code));
    }
    return Owned<addrinfo>(found);
}

Owned<AUTH> credentials_for(Scheme scheme) {
    Owned<AUTH> auth(scheme == Scheme::nfs ? authunix_create_default() : authnone_create());
    if (!auth) {
        throw Failure("{}", clnt_spcreateerror("cannot make credentials"));
    }
    return auth;
}

Owned<CLIENT> connect_tcp(const Endpoint& server, rpcprog_t program, rpcvers_t version,
                          std::string_view remedy) {
    const auto addresses = look_up(server);
    for (const addrinfo* address = addresses.get(); address != nullptr;
         address = address->ai_next) {
        const int fd = connect_socket(*address, program == MOUNT_PROGRAM);
        if (fd < 0) {
            continue;
        }
        netbuf peer{address->ai_addrlen, address->ai_addrlen, address->ai_addr};
        Owned<CLIENT> client(
            clnt_vc_create(fd, &peer, program, version, tcp_record_size, tcp_record_size));
        if (!client) {
            close(fd);
            throw Failure("{}", clnt_spcreateerror(server.text().c_str()));
        }
        clnt_control(client.get(), CLSET_FD_CLOSE, nullptr);
        return client;
    }
    const char* cause = std::strerror(errno);
    throw Failure("cannot connect to {} over TCP: {}; {}", server.text(), cause, remedy);
}

Owned<CLIENT> connect_client(const Target& target, const std::string& options, rpcvers_t version) {
    Owned<CLIENT> client;
    if (target.scheme == Scheme::tcp) {
        client = connect_tcp(target.server, NFS_PROGRAM, version,
                             "start rpcbench serve there, and give the target that it prints");
    } else {
        client.reset(
            clnt_rdma_create(target.server.text().c_str(), NFS_PROGRAM, version, options.c_str()));
        if (!client) {
            // The library's last remedy may be TCP, which is none for rpcbench.
            const std::string_view error = xprtrdma_last_error();
            throw Failure("{}", error.substr(0, error.find("; or let the program use TCP")));
        }
        if (clnt_rdma_transport(client.get()) == nullptr && xprtrdma_tcp_fallbacks() > 0) {
            throw Failure(
                "{}; rpcbench measures only what it is asked to, so leave out that option",
                xprtrdma_last_error());
        }
        if (target.scheme == Scheme::rdma) {
            require_rdma(client.get());
        }
    }
    client->cl_auth = credentials_for(target.scheme).release();
    return client;
}

void require_rdma(CLIENT* client) {
    if (clnt_rdma_transport(client) == nullptr) {
        throw Failure("{}; only a measurement of nfs:// can use TCP, so leave out that option",
                      xprtrdma_last_error());
    }
}

xprtrdma_status status_of(xprtrdma_transport* transport) {
    xprtrdma_status status{};
    status.size = sizeof status;
    if (xprtrdma_get_status(transport, XPRTRDMA_ALL, &status) < 0) {
        throw Failure("{}", xprtrdma_last_error());
    }
    return status;
}

std::string numeric_host(const sockaddr* address, socklen_t length) {
    std::array<char, NI_MAXHOST> host{};
    getnameinfo(address, length, host.data(), NI_MAXHOST, nullptr, 0, NI_NUMERICHOST);
    return host.data();
}

CLIENT* with_setup_timeout(CLIENT* client) {
    timeval timeout = setup_timeout;
    clnt_control(client, CLSET_TIMEOUT, &timeout);
    return client;
}

std::string explain_call(CLIENT* client, clnt_stat status) {
    // The text is copied first, because clnt_rdma_transport() overwrites it for a TCP client.
    std::string detail = xprtrdma_last_error();
    if (!detail.empty() && clnt_rdma_transport(client) != nullptr) {
        return detail;
    }
    return clnt_sperrno(status);
}

}  // namespace rpcbench
