#pragma once

#include <csignal>
#include <functional>
#include <future>
#include <thread>

#include "base/timer.hpp"

namespace xprtrdma::libnfs {

/// Starts a thread that takes none of the application's signals. Throws std::system_error.
template <typename Body>
std::thread start_quiet_thread(Body body) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const auto restore = [&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); };
    std::thread thread = undo_if_unwound([&] { return std::thread(std::move(body)); }, restore);
    restore();
    return thread;
}

/// Runs a function on a thread of its own: at once, and then whenever the time that it returned has
/// come.
class TimerThread : Immovable {
public:
    /// Throws std::system_error.
    explicit TimerThread(std::function<Time()> run)
        : thread_(start_quiet_thread([run = std::move(run), stopped = stop_.get_future()] {
              while (stopped.wait_until(run()) == std::future_status::timeout) {
              }
          })) {}
    ~TimerThread() {
        stop_.set_value();
        thread_.join();
    }

private:
    std::promise<void> stop_;
    std::thread thread_;
};

}  // namespace xprtrdma::libnfs
