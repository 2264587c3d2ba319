#pragma once

// Running part of a test in another process.

#include <sys/wait.h>
#include <unistd.h>

#include <array>

namespace test {

/// What `body` returns in a child process; false if it throws or dies.
template <typename Body>
bool in_child(Body body) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(300);
        try {
            _exit(body() ? 0 : 1);
        } catch (...) {
            _exit(2);
        }
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
}

/// The calling process exits, and its child goes on. The alarm ends it if the test does not.
inline void become_daemon() {
    if (daemon(1, 1) != 0) {
        _exit(1);
    }
    alarm(300);
}

/// As in_child, for a body that calls become_daemon().
template <typename Body>
bool in_daemon(Body body) {
    std::array<int, 2> verdict{};
    if (pipe(verdict.data()) != 0) {
        return false;
    }
    in_child([&] { return body() && ::write(verdict[1], "y", 1) == 1; });
    close(verdict[1]);
    char answer = 0;
    const bool passed = ::read(verdict[0], &answer, 1) == 1;
    close(verdict[0]);
    return passed;
}

/// Afterwards the process has the rights that it had, but the kernel takes it for another. Needs
/// root.
inline bool change_credentials() {
    return seteuid(1) == 0 && seteuid(0) == 0;
}

}  // namespace test
