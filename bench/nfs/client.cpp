#include "bench/nfs/client.hpp"

#include <unistd.h>

#include <array>
#include <climits>

#include <nfs3.h>

#include "base/tcp.hpp"
#include "bench/support/text.hpp"

namespace rpcbench {
namespace {

Owned<AUTH> made(AUTH* auth) {
    if (auth == nullptr) {
        throw Failure("{}", clnt_spcreateerror("cannot make credentials"));
    }
    return Owned<AUTH>(auth);
}

}  // namespace

void Release::operator()(CLIENT* client) const {
    const Owned<AUTH> auth(client->cl_auth);
    clnt_destroy(client);
}

std::vector<xprtrdma::Address> look_up(const Endpoint& endpoint) {
    try {
        return xprtrdma::resolve(endpoint, 0);
    } catch (const xprtrdma::Error& error) {
        throw Failure("{}", error.what());
    }
}

Owned<AUTH> credentials_for(Scheme scheme) {
    return made(scheme == Scheme::nfs ? authunix_create_default() : authnone_create());
}

Owned<AUTH> credentials_for(const Target& target) {
    if (!target.uid && !target.gid) {
        return credentials_for(target.scheme);
    }
    std::array<char, HOST_NAME_MAX + 1> host{};
    gethostname(host.data(), HOST_NAME_MAX);
    return made(authunix_create(host.data(), target.uid.value_or(geteuid()),
                                target.gid.value_or(getegid()), 0, nullptr));
}

Owned<CLIENT> connect_tcp(const Endpoint& server, rpcprog_t program, rpcvers_t version,
                          const char* remedy) {
    // Only root gets a reserved port, and only some servers need one.
    const auto bind = [&](int fd) {
        return program == MOUNT_PROGRAM ? bindresvport(fd, nullptr) : 0;
    };
    std::string cause;
    for (const xprtrdma::Address& address : look_up(server)) {
        try {
            xprtrdma::Descriptor stream = xprtrdma::connect_tcp(
                address, std::chrono::seconds(setup_timeout.tv_sec), remedy, bind);
            netbuf peer{address.size(), address.size(), const_cast<sockaddr*>(address.get())};
            Owned<CLIENT> client(clnt_vc_create(stream.get(), &peer, program, version,
                                                tcp_record_size, tcp_record_size));
            if (!client) {
                throw Failure("{}", clnt_spcreateerror(server.text().c_str()));
            }
            stream.release();
            clnt_control(client.get(), CLSET_FD_CLOSE, nullptr);
            return client;
        } catch (const xprtrdma::Error& error) {
            cause = error.what();
        }
    }
    throw Failure("{}", cause);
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
    client->cl_auth = credentials_for(target).release();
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
