#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>

namespace rpcbench {

/// One end of the line between a process and its child. It carries short, whole messages.
class Line {
public:
    explicit Line(int fd) noexcept : fd_(fd) {}

    /// A message to a process that has gone is dropped.
    void send(std::string_view message) const noexcept;
    /// Empty once the other end is closed.
    [[nodiscard]] std::string receive() const;
    void close() const noexcept;

private:
    int fd_;
};

/// A forked process. Make it before any thread or RDMA connection, neither of which it could use.
class Child {
public:
    /// The child exits with what `body` returns, or prints what it throws and exits with 1.
    explicit Child(const std::function<int(const Line&)>& body);
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;
    ~Child() { finish(); }

    [[nodiscard]] pid_t pid() const noexcept { return pid_; }
    [[nodiscard]] const Line& line() const noexcept { return line_; }

    /// Closes the line and waits. Returns whether the child exited with 0, now or before.
    bool finish() noexcept;

private:
    pid_t pid_ = 0;
    Line line_{-1};
    int status_ = -1;
};

}  // namespace rpcbench
