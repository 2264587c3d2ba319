#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>
#include <utility>

#include "tests/soak/verdict.hpp"

namespace soak {

/// A forked child that runs beside its parent, and ends with it or with this object.
class Child {
public:
    explicit Child(const std::function<void()>& body) : pid_(fork()) {
        if (pid_ < 0) {
            fail("cannot fork");
        }
        if (pid_ == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            try {
                body();
            } catch (...) {
                fail("a child threw an exception");
            }
            _exit(0);
        }
    }
    Child(const Child&) = delete;
    ~Child() {
        if (pid_ > 0) {
            kill(pid_, SIGKILL);
            waitpid(pid_, nullptr, 0);
        }
    }

    /// Waits for the body to return, which it must.
    void join() {
        int status = -1;
        waitpid(std::exchange(pid_, 0), &status, 0);
        if (status != 0) {
            fail("a child ended with wait status " + std::to_string(status));
        }
    }

private:
    pid_t pid_;
};

}  // namespace soak
