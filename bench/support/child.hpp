#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>

namespace rpcbench {

/// One end of the socket pair between a process and its child. It carries short, whole messages.
class ControlSocket {
public:
    explicit ControlSocket(int fd) noexcept : fd_(fd) {}

    /// A message to a process that has gone is dropped.
    void send(std::string_view message) const noexcept;
    /// Empty once the other end is closed.
    [[nodiscard]] std::string receive() const;
    void close() const noexcept;

private:
    int fd_;
};

/// A forked process. Start it before any thread or RDMA connection, because a child inherits
/// neither in a usable state.
class Child {
public:
    /// The child exits with what `body` returns, or prints what it throws and exits with 1.
    explicit Child(const std::function<int(const ControlSocket&)>& body);
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;
    ~Child() { finish(); }

    [[nodiscard]] pid_t pid() const noexcept { return pid_; }
    [[nodiscard]] const ControlSocket& control() const noexcept { return socket_; }

    /// Closes the socket and waits for the child. Returns whether it exited with status 0. May be
    /// called again.
    bool finish() noexcept;

private:
    pid_t pid_ = 0;
    ControlSocket socket_{-1};
    int status_ = -1;
};

}  // namespace rpcbench
