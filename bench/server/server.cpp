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
    const auto address = look_up(endpoint);
    const int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return nullptr;
    }
    const int on = 1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    SVCXPRT* listener = nullptr;
    if (bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0) {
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
    static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
    return ntohs(static_cast<const sockaddr_in*>(listener.xp_ltaddr.buf)->sin_port);
}

/// Sends the two targets, or else one message that says why not.
int serve_parent(const Line& line, pid_t parent, const Endpoint& listen,
                 const std::string& options) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) {
        return 1;
    }
    // Ctrl-C is for the parent, which would otherwise report our death.
    std::signal(SIGINT, SIG_IGN);
    try {
        const ServerTargets targets = start_server(listen, options);
        line.send(targets.rdma.text());
        line.send(targets.tcp.text());
    } catch (const Failure& failure) {
        line.send(failure.what());
        return 1;
    }
    svc_run();
    return 1;
}

/// Without this, calls would wait for ever for the server to return.
void end_with_server(int /*signal*/) {
    constexpr std::string_view sentence = "rpcbench: the server that it started has died\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, sentence.data(), sentence.size());
    _exit(1);
}

}  // namespace

ServerTargets start_server(Endpoint listen, const std::string& options) {
    const std::uint16_t port = listen.port.value_or(nfs_rdma_port);
    listen.port = port;
    // The service's one buffer stays as it is until a reply has been sent.
    SVCXPRT* rdma = svc_rdma_create(listen.text().c_str(), ("inplace," + options).c_str());
    if (rdma == nullptr) {
        throw Failure("{}", xprtrdma_last_error());
    }
    // iWARP takes its port from TCP's, so the two cannot share a number.
    SVCXPRT* tcp = port == 0 ? nullptr : listen_tcp({listen.host, port + 1});
    if (tcp == nullptr) {
        tcp = listen_tcp({listen.host, 0});
    }
    if (tcp == nullptr) {
        throw Failure("cannot listen on {} for TCP: {}; give --listen an address of this machine",
                      listen.host, std::strerror(errno));
    }
    offer_service(rdma);
    offer_service(tcp);
    return {{Scheme::rdma, {listen.host, rdma->xp_port}, {}},
            {Scheme::tcp, {listen.host, port_of(*tcp)}, {}}};
}

OwnServer::OwnServer(const Endpoint& listen, const std::string& options)
    : child_([&, parent = getpid()](const Line& line) {
          return serve_parent(line, parent, {listen.host, listen.port.value_or(0)}, options);
      }) {
    const std::string first = child_.line().receive();
    const std::string second = child_.line().receive();
    if (second.empty()) {
        throw Failure("{}", first.empty() ? "the server that it started has died" : first);
    }
    targets_ = {Target::parse(first), Target::parse(second)};
    struct sigaction action {};
    action.sa_handler = end_with_server;
    action.sa_flags = SA_NOCLDSTOP;
    sigaction(SIGCHLD, &action, nullptr);
}

OwnServer::~OwnServer() {
    std::signal(SIGCHLD, SIG_DFL);
    kill(child_.pid(), SIGKILL);
}

}  // namespace rpcbench
