#pragma once

#include <arpa/inet.h>
#include <poll.h>

#include <array>
#include <atomic>
#include <string>
#include <thread>

#include "base/descriptor.hpp"

namespace test {

/// Passes one loopback TCP connection at a time on to another port, and cuts any on which the
/// client says `poison`. It stands for a server that a certain call crashes.
class Relay {
public:
    /// `host` is another of this machine's addresses, for a server that is not on loopback.
    Relay(std::uint16_t target, std::string poison, const char* host = "127.0.0.1")
        : target_(loopback(target)), poison_(std::move(poison)) {
        inet_pton(AF_INET, host, &target_.sin_addr);
        sockaddr_in address = loopback(0);
        socklen_t size = sizeof address;
        auto* const generic = reinterpret_cast<sockaddr*>(&address);
        if (bind(listener_.get(), generic, size) == 0 && listen(listener_.get(), 4) == 0 &&
            getsockname(listener_.get(), generic, &size) == 0) {
            port_ = ntohs(address.sin_port);
            thread_ = std::jthread([this] { serve(); });
        }
    }
    ~Relay() {
        shutdown(listener_.get(), SHUT_RDWR);
        shutdown(client_, SHUT_RDWR);
    }

    [[nodiscard]] std::string address() const { return "127.0.0.1:" + std::to_string(port_); }

    [[nodiscard]] std::string port() const { return std::to_string(port_); }

    /// Passes nothing on, and keeps the connection open, until it is called with false.
    void swallow(bool on) { swallowing_ = on; }
    /// Cuts the connection when the server next sends anything, and passes so much of that on.
    void cut_at_next_reply(int bytes = 0) { cut_after_ = bytes; }

private:
    using Descriptor = xprtrdma::Descriptor;
    static constexpr int most = 1 << 20;

    static sockaddr_in loopback(std::uint16_t port) {
        return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    }

    void serve() {
        while (const Descriptor client{accept(listener_.get(), nullptr, nullptr)}) {
            client_ = client.get();
            const Descriptor server(socket(AF_INET, SOCK_STREAM, 0));
            if (connect(server.get(), reinterpret_cast<const sockaddr*>(&target_),
                        sizeof target_) == 0) {
                std::array<pollfd, 2> ends{{{client.get(), POLLIN, 0}, {server.get(), POLLIN, 0}}};
                while (poll(ends.data(), 2, -1) > 0 && pass(ends[0], server)) {
                    const int last = ends[1].revents != 0 ? cut_after_.exchange(-1) : -1;
                    if (!pass(ends[1], client, last < 0 ? most : last) || last >= 0) {
                        break;
                    }
                }
            }
            client_ = -1;
        }
    }

    [[nodiscard]] bool pass(const pollfd& from, const Descriptor& to, int limit = most) const {
        if (from.revents == 0) {
            return true;
        }
        std::string bytes(limit, '\0');
        bytes.resize(std::max<ssize_t>(recv(from.fd, bytes.data(), bytes.size(), 0), 0));
        return !bytes.empty() && bytes.find(poison_) == std::string::npos &&
               (swallowing_ || send(to.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) > 0);
    }

    sockaddr_in target_;
    std::string poison_;
    std::atomic<int> cut_after_ = -1;
    std::atomic<bool> swallowing_ = false;
    std::atomic<int> client_ = -1;
    std::uint16_t port_ = 0;
    Descriptor listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    std::jthread thread_;
};

}  // namespace test
