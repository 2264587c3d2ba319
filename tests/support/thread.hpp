#pragma once

// Running part of a test in a thread that is cancelled.

#include <pthread.h>

#include <atomic>
#include <functional>
#include <thread>

namespace test {

class CancellableThread {
public:
    explicit CancellableThread(std::function<void()> body)
        : thread_([this, body = std::move(body)] {
              body();
              returned_ = true;
          }) {}

    /// Waits for its end. True if it was cancelled before its body could return.
    bool join() {
        thread_.join();
        return !returned_;
    }
    bool cancel() {
        pthread_cancel(thread_.native_handle());
        return join();
    }

private:
    std::atomic<bool> returned_ = false;
    std::jthread thread_;
};

/// Whether `body` ends a thread whose cancellation has been asked for already.
inline bool is_cancellation_point(const std::function<void()>& body) {
    CancellableThread thread([&] {
        pthread_cancel(pthread_self());
        body();
    });
    return thread.join();
}

}  // namespace test
