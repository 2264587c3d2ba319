#include "bench/server/server.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "bench/nfs/client.hpp"
#include "bench/server/service.hpp"
#include "bench/support/text.hpp"

namespace rpcbench {
namespace {

/// Null, with errno set, on failure.
SVCXPRT* listen_tcp(const Endpoint& endpoint) {
    const auto address = look_up(endpoint).front();
    const int fd = socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return nullptr;
    }
    const int on = 1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    SVCXPRT* listener = nullptr;
    if (bind(fd, address.get(), address.size()) == 0 && listen(fd, SOMAXCONN) == 0) {
        listener = svc_vc_create(fd, tcp_record_size, tcp_record_size);
    }
    if (listener == nullptr) {
        const int code = errno;
        close(fd);
        errno = code;
    }
    return listener;
}

std::uint16_t port_of(const SVCXPRT& listener) {
    return xprtrdma::Address(static_cast<const sockaddr*>(listener.xp_ltaddr.buf)).port();
}

/// Runs in the child. Sends the parent the RDMA and TCP targets, or one error message, and serves.
int serve_parent(const ControlSocket& control, pid_t parent, const Endpoint& listen,
                 const std::string& options) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) {
        return 1;
    }
    // Ctrl-C must end only the parent. If it ended this child first, the parent would report that
    // its server had died.
    std::signal(SIGINT, SIG_IGN);
    try {
        const ServerTargets targets = start_server(listen, options);
        control.send(targets.rdma.text());
        control.send(targets.tcp.text());
    } catch (const Failure& failure) {
        control.send(failure.what());
        return 1;
    }
    svc_run();
    return 1;
}

/// The SIGCHLD handler. It exits, because hard calls would wait for ever for a server that died.
void end_with_server(int /*signal*/) {
    constexpr std::string_view sentence = "rpcbench: the server that it started has died\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, sentence.data(), sentence.size());
    _exit(1);
}

}  // namespace

ServerTargets start_server(Endpoint listen, const std::string& options) {
    const std::uint16_t port = listen.port.value_or(nfs_rdma_port);
    listen.port = port;
    // inplace is safe, because the service leaves its buffer alone until the reply has been sent.
    // So is batch, because none of its procedures takes long.
    SVCXPRT* rdma = svc_rdma_create(listen.text().c_str(), ("inplace,batch," + options).c_str());
    if (rdma == nullptr) {
        throw Failure("{}", xprtrdma_last_error());
    }
    // iWARP runs over TCP, so the two listeners cannot have the same port.
    SVCXPRT* tcp = port == 0 ? nullptr : listen_tcp({listen.host, port + 1});
    if (tcp == nullptr) {
        tcp = listen_tcp({listen.host, 0});
    }
    if (tcp == nullptr) {
        throw Failure("cannot listen on {} for TCP: {}; give --listen an address of this machine",
                      listen.host, std::strerror(errno));
    }
    register_service(rdma);
    register_service(tcp);
    return {{Scheme::rdma, {listen.host, rdma->xp_port}, {}},
            {Scheme::tcp, {listen.host, port_of(*tcp)}, {}}};
}

ChildServer::ChildServer(const Endpoint& listen, const std::string& options)
    : child_([&, parent = getpid()](const ControlSocket& control) {
          return serve_parent(control, parent, {listen.host, listen.port.value_or(0)}, options);
      }) {
    const std::string first = child_.control().receive();
    const std::string second = child_.control().receive();
    if (second.empty()) {
        throw Failure("{}", first.empty() ? "the server that it started has died" : first);
    }
    targets_ = {Target::parse(first), Target::parse(second)};
    struct sigaction action {};
    action.sa_handler = end_with_server;
    action.sa_flags = SA_NOCLDSTOP;
    sigaction(SIGCHLD, &action, nullptr);
}

ChildServer::~ChildServer() {
    std::signal(SIGCHLD, SIG_DFL);
    kill(child_.pid(), SIGKILL);
}

}  // namespace rpcbench
