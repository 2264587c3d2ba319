#include "bench/support/child.hpp"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "bench/support/text.hpp"

namespace rpcbench {

void ControlSocket::send(std::string_view message) const noexcept {
    ::send(fd_, message.data(), message.size(), MSG_NOSIGNAL);
}

std::string ControlSocket::receive() const {
    std::array<char, 2048> message{};
    const ssize_t length = TEMP_FAILURE_RETRY(recv(fd_, message.data(), message.size(), 0));
    return {message.data(), length < 0 ? 0 : static_cast<std::size_t>(length)};
}

void ControlSocket::close() const noexcept {
    ::close(fd_);
}

Child::Child(const std::function<int(const ControlSocket&)>& body) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0) {
        pid_ = fork();
    } else {
        pid_ = -1;
    }
    if (pid_ < 0) {
        throw Failure("cannot start a process: {}", std::strerror(errno));
    }
    if (pid_ == 0) {
        close(ends[0]);
        try {
            _exit(body(ControlSocket(ends[1])));
        } catch (const std::exception& failure) {
            print_note(failure.what());
        }
        _exit(1);
    }
    close(ends[1]);
    socket_ = ControlSocket(ends[0]);
}

bool Child::finish() noexcept {
    if (pid_ != 0) {
        socket_.close();
        TEMP_FAILURE_RETRY(waitpid(pid_, &status_, 0));
        pid_ = 0;
    }
    return status_ == 0;
}

}  // namespace rpcbench
