#pragma once

// Running part of a test in another process.

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <boost/test/results_collector.hpp>
#include <boost/test/unit_test.hpp>

namespace test {

/// Whether `body` returns true and fails no BOOST_CHECK. A child's own count of those ends with it.
template <typename Body>
bool passes(Body& body) {
    using namespace boost::unit_test;
    const auto& failed =
        results_collector.results(framework::current_test_case().p_id).p_assertions_failed;
    const counter_t before = failed;
    return body() && failed == before;
}

template <typename Body>
[[noreturn]] void run_and_exit(Body& body) {
    alarm(300);
    try {
        _exit(passes(body) ? 0 : 1);
    } catch (...) {
        _exit(2);
    }
}

/// What `body` returns in a child process; false if it fails a check, throws or dies.
template <typename Body>
bool in_child(Body body) {
    const pid_t child = fork();
    if (child == 0) {
        run_and_exit(body);
    }
    int status = -1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

/// A child that is forked now, and runs `body` only when it is told to.
class Later {
public:
    template <typename Body>
    explicit Later(Body body) : child_(fork()) {
        if (child_ == 0) {
            (void)raise(SIGSTOP);
            run_and_exit(body);
        }
        waitpid(child_, nullptr, WUNTRACED);
    }

    /// As in_child().
    [[nodiscard]] bool run() const {
        int status = -1;
        return child_ > 0 && kill(child_, SIGCONT) == 0 && waitpid(child_, &status, 0) == child_ &&
               status == 0;
    }

private:
    pid_t child_;
};

/// For a child. Closes every descriptor, opens a file under each low number, and returns whether a
/// child of its own still has those.
inline bool keeps_its_files_across_a_fork() {
    constexpr int numbers = 64;
    closefrom(3);
    std::array<struct stat, numbers> before{};
    for (int fd = 3; fd < numbers; ++fd) {
        if (memfd_create("own", 0) != fd || fstat(fd, &before[fd]) != 0) {
            return false;
        }
    }
    return in_child([&] {
        bool kept = true;
        for (int fd = 3; fd < numbers; ++fd) {
            struct stat after {};
            kept = kept && fstat(fd, &after) == 0 && after.st_ino == before[fd].st_ino;
        }
        return kept;
    });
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
    in_child([&] { return passes(body) && ::write(verdict[1], "y", 1) == 1; });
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
